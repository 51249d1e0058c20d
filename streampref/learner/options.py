"""Model options as plain data: `{"choices": {"window": 1000}, "ratings": {"order": 3}}`."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from streampref.choices import HPref
from streampref.core.errors import OptionError
from streampref.ratings import PolynomialRater
from streampref.recommend import Recommender

ModelOptions: TypeAlias = Mapping[str, Mapping[str, Any]]
MODELS = {"choices": HPref, "ratings": PolynomialRater, "recommender": Recommender}


def option_names(model: str) -> list[str]:
    return list(inspect.signature(MODELS[model]).parameters)


def build(model: str, options: ModelOptions) -> Any:
    """One of the three."""
    given, names = options.get(model, {}), option_names(model)
    if unknown := sorted(given.keys() - names):
        raise OptionError(f"{model} have no option {unknown[0]!r}; choose from {', '.join(names)}")
    return MODELS[model](**given)


def inherited(models: Sequence[Any]) -> dict[str, Any]:
    """The options that a recommender takes from the other two models, unless it is given its own."""
    categorical = sorted({name for model in models for name in model.categorical or ()})
    limits = {name: max(model.options[name] for model in models) for name in ("max_users", "max_items")}
    return limits | {"categorical": categorical or None, "seed": models[0].options["seed"]}


def same_option(saved: Any, given: Any) -> bool:
    """Lists of names are equal in any order, and an empty one is None."""
    saved, given = (set(v) or None if isinstance(v, list | tuple | set) else v for v in (saved, given))
    return bool(saved == given)
