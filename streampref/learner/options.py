"""Model options as plain data: `{"choices": {"window": 1000}, "ratings": {"order": 3}}`."""

import inspect
from collections.abc import Mapping
from typing import Any, TypeAlias

from streampref.choices import HPref
from streampref.core.errors import OptionError
from streampref.ratings import PolynomialRater

ModelOptions: TypeAlias = Mapping[str, Mapping[str, Any]]
MODELS = {"choices": HPref, "ratings": PolynomialRater}


def option_names(model: str) -> list[str]:
    return list(inspect.signature(MODELS[model]).parameters)


def build(model: str, options: ModelOptions) -> Any:
    """The estimator for choices or for ratings."""
    given, names = options.get(model, {}), option_names(model)
    if unknown := sorted(given.keys() - names):
        raise OptionError(f"{model} have no option {unknown[0]!r}; choose from {', '.join(names)}")
    return MODELS[model](**given)


def same_option(saved: Any, given: Any) -> bool:
    """Lists of names are equal in any order, and an empty one is None."""
    saved, given = (set(v) or None if isinstance(v, list | tuple | set) else v for v in (saved, given))
    return bool(saved == given)
