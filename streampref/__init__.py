"""Learn each person's preferences online from a few choices or ratings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streampref.core.errors import EventError, OptionError, SourceError, StateError, StreamprefError

if TYPE_CHECKING:
    from streampref.choices import GPPref, HPref
    from streampref.learner import Learner
    from streampref.ratings import PolynomialRater
    from streampref.recommend import Recommender
    from streampref.snapshot import load, save

__version__ = "0.2.0"
__all__ = [
    "EventError",
    "GPPref",
    "HPref",
    "Learner",
    "OptionError",
    "PolynomialRater",
    "Recommender",
    "SourceError",
    "StateError",
    "StreamprefError",
    "load",
    "save",
]

# Imported on first use, so that `streampref --help` does not wait for numba and River.
_MODULES = {
    "GPPref": "choices",
    "HPref": "choices",
    "Learner": "learner",
    "PolynomialRater": "ratings",
    "Recommender": "recommend",
    "load": "snapshot",
    "save": "snapshot",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'streampref' has no attribute {name!r}")
    return getattr(import_module(f"streampref.{_MODULES[name]}"), name)
