"""Estimators and learners to and from snapshot files."""

from os import PathLike
from pathlib import Path
from typing import Any

import streampref
from streampref.core.errors import StateError
from streampref.core.types import State
from streampref.snapshot import container

# A file can name only these classes, so opening one imports and runs nothing of its author's choice.
_KINDS = ("GPPref", "HPref", "PolynomialRater", "Recommender", "Learner")


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a `GPPref`, `HPref`, `PolynomialRater`, `Recommender` or `Learner` to one file, atomically."""
    heading = _heading(model)
    model.with_state(lambda state: container.write(heading | {"model": state}, Path(path)))


def load(path: str | PathLike[str]) -> Any:
    """The model that `save` wrote, or the `Learner` of a checkpoint. It continues exactly as it would have.

    Raises `StateError` for a file that is damaged or of a newer format.
    """
    path = Path(path)
    return unpack(container.read(path), path)


def pack(model: Any) -> State:
    return _heading(model) | {"model": model.to_state()}


def _heading(model: Any) -> State:
    kind = type(model).__name__
    if kind not in _KINDS:
        raise StateError(f"cannot save a {kind}: a snapshot holds one of {', '.join(_KINDS)}")
    return {"kind": kind, "written_by": streampref.__version__}


def unpack(state: State, path: Path) -> Any:
    if state.get("kind") not in _KINDS:
        raise container.DamagedError(f"{path} holds no streampref model")
    model_class = getattr(streampref, state["kind"])
    try:
        return model_class.from_state(state["model"])
    except Exception as error:  # a sound file with the wrong contents can fail in any way
        raise StateError(
            f"{path} does not hold a usable {state['kind']} ({error!r}). "
            f"Open it with the release that wrote it, {state.get('written_by')!r}."
        ) from error
