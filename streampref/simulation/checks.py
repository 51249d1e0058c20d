"""Checks of a simulation's settings."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from streampref.core.checks import check_count_option
from streampref.core.errors import OptionError

Settings = TypeVar("Settings", bound=Any)


def require_settings(settings: Mapping[str, Any], least: Mapping[str, int], shares: Collection[str]) -> None:
    """Those named in `least` are counts, those in `shares` lie from 0 to 1, and none is negative."""
    for name, value in settings.items():
        if name in least:
            check_count_option(name, value, least[name])
        elif name in shares and not 0 <= value <= 1:
            raise OptionError(f"{name} is a share from 0 to 1, not {value!r}")
        elif not 0 <= value < math.inf:
            raise OptionError(f"{name} must be finite and 0 or more, not {value!r}")


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """A copy of a dataclass with some of its fields changed."""
    if unknown := sorted(changes.keys() - vars(settings).keys()):
        raise OptionError(
            f"a scenario has no setting {unknown[0]!r}; choose from {', '.join(vars(settings))}"
        )
    return replace(settings, **changes)
