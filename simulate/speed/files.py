"""`streampref replay --scores-only` beside VW reading its own format and writing predictions.

Both run in this process, so that neither pays for starting Python.
"""

import gc
import json
import logging
import tempfile
from functools import partial
from pathlib import Path

import msgspec
from click.testing import CliRunner

from simulate import peers
from simulate.speed.layouts import catalogue, table
from simulate.speed.rivals import Rival
from simulate.speed.timing import Cost, cost_of
from simulate.speed.workloads import UPDATES, Workload
from streampref.cli.main import main


def run(*arguments: object) -> str:
    """A command's output."""
    # The command raises these, which would favour whatever is timed next, and turns the log on.
    thresholds, log = gc.get_threshold(), logging.getLogger("streampref")
    level = log.level
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    gc.set_threshold(*thresholds)
    log.setLevel(level)
    if result.exit_code:
        raise RuntimeError(result.output)
    return result.stdout


def write(workload: Workload, suffix: str, folder: Path) -> list[object]:
    """Gives the arguments with which a command reads what was written."""
    file, options = folder / f"events.{suffix}", list[object]()
    if suffix == "jsonl":
        file.write_bytes(msgspec.json.Encoder().encode_lines(workload.events))
    else:
        rows, named = table(workload)
        (rows.to_csv if suffix == "csv" else rows.to_parquet)(file, index=False)
        options += named
        if workload.kind in UPDATES:  # a command needs a file of events too
            options, file = [f"--{workload.kind}s", file], folder / "first.jsonl"
            file.write_bytes(msgspec.json.encode(workload.events[0]) + b"\n")
    if workload.catalogue:
        catalogue(workload).to_csv(folder / "items.csv", index=False)
        options += ["--items", folder / "items.csv"]
    return [file, *options]


def require_all(summary: dict[str, int], workload: Workload) -> None:
    if summary["rejected"] or summary["events"] < len(workload.events) + len(workload.catalogue):
        raise RuntimeError(f"the stream was not learned whole: {summary}")


def replay(suffix: str, workload: Workload) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        line = ["replay", *write(workload, suffix, Path(folder)), "--scores-only", "--json"]
        return cost_of(lambda: require_all(json.loads(run(*line)), workload))


def peer(rival: Rival) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "events.vw")).write_text(rival.text(), encoding="utf-8")
        return cost_of(partial(peers.vw_file, rival.arguments, source, Path(folder, "predictions")))
