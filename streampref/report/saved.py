"""What a state folder adds to a report or an export: its sources' names, and its journal."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from streampref import journal
from streampref.events.ledger import files_of
from streampref.report.report import Report
from streampref.snapshot import Checkpoint, StateFolder


def saved_report(checkpoints: Sequence[Checkpoint], refresh: bool = True, price: str | None = None) -> Report:
    """With its findings, for which the checkpoints' learners are refreshed in memory."""
    learners = [checkpoint.learner for checkpoint in checkpoints]
    report = replace(Report.of(learners), data=data_of(one.sources for one in checkpoints))
    return report.with_findings(learners, refresh=refresh, price=price)


def add_posted(exported: dict[str, Any], folder: StateFolder | None) -> None:
    """Give `Learner.export_user`'s data the user's events in the state's journal."""
    if folder and (posted := journal.events_of(folder.shard_path(), exported["user"])):
        exported |= {"known": True, "journal": posted}


def data_of(sources: Iterable[Mapping[str, Any]]) -> list[str]:
    """The files and the topics that were learned, from the `sources` of each shard's checkpoint."""
    files, topics, posted = [], [], False
    for source in sources:
        files += [file["name"] for file in files_of(source.get("files"))]
        topics += source.get("kafka", {}).get("topics", {})
        posted |= journal.position(source) > 0
    return data_names(files, topics) + ["events posted over HTTP"] * posted


def data_names(files: Iterable[str] = (), topics: Iterable[str] = ()) -> list[str]:
    """Each once. A report is passed on, so it names no folder."""
    special = {"-": "standard input", "": "files whose names were not kept"}
    names = [special.get(file) or PurePath(file).name for file in files]
    return list(dict.fromkeys([*names, *(f"Kafka topic {topic}" for topic in topics)]))
