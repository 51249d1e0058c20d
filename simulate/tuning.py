"""Each peer's best setting for a stream, chosen in hindsight and kept on disk."""

import hashlib
import json
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simulate import peers
from simulate.peers import Run
from simulate.scores import final_score
from simulate.streams import Stream


def best_runs(stream: Stream, delay: int, cache: Path | None) -> dict[str, Run]:
    """By peer, the run with the lowest prequential loss in its whole grid."""
    folder = cache / f"{stream.name}-{_fingerprint(stream, delay)}" if cache else None
    return {name: _best_run(name, stream, delay, folder) for name in peers.GRIDS[type(stream)]}


def _best_run(peer: str, stream: Stream, delay: int, folder: Path | None) -> Run:
    if folder and (folder / f"{peer}.npz").exists():
        with np.load(folder / f"{peer}.npz") as saved:
            return Run(str(saved["setting"]), saved["predictions"], saved["held_out"])
    best = min(
        peers.GRIDS[type(stream)][peer](stream, delay), key=lambda run: final_score(stream, run.predictions)
    )
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(folder / f"{peer}.npz", **vars(best))
    return best


def _fingerprint(stream: Stream, delay: int) -> str:
    """Changes with the events, the features, the delay and the peers' versions."""
    events = pd.util.hash_pandas_object(stream.table()).to_numpy().tobytes()
    rest = repr((stream.catalogue, delay, version("river"), version("vowpalwabbit")))
    return hashlib.sha256(events + rest.encode()).hexdigest()[:12]


def remembered(cache: Path | None, key: object, measure: Callable[..., Any], *arguments: Any) -> Any:
    """`measure(*arguments)`, which must be JSON data, kept in the folder `cache` under `repr(key)`."""
    if cache is None:
        return measure(*arguments)
    path = cache / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.json"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure(*arguments)))
    return json.loads(path.read_text())
