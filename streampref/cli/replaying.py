"""The work of `replay`: files into a learner, with progress, rejections and checkpoints."""

import logging
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import click
import numpy as np

from streampref.cli.compiling import Stopwatch
from streampref.cli.output import printable
from streampref.cli.progress import progress_bar
from streampref.cli.rejections import Rejections
from streampref.events.batch import REJECTED, Batch
from streampref.events.files import EventFile
from streampref.events.ledger import Ledger
from streampref.events.options import ReadOptions
from streampref.events.ordering import in_order, with_sort_keys
from streampref.learner import Learner
from streampref.learner.held_out import HeldOut
from streampref.learner.options import ModelOptions
from streampref.snapshot import StateFolder

CHECKPOINT_SECONDS = 60.0
_ROWS_COMPARED = 2000

log = logging.getLogger(__name__)


class Replay:
    """A new learner, or the one in the folder `state`."""

    def __init__(self, options: ModelOptions, state: Path | None) -> None:
        self.learner = Learner.from_options(options)
        self._sources: dict[str, Any] = {}
        self._writer = None
        if state:
            self._writer, checkpoint = StateFolder(state).claim(
                "replay", accept=lambda checkpoint: checkpoint.learner.require_options(options)
            )
            if checkpoint:
                self.learner, self._sources = checkpoint.learner, checkpoint.sources
        self._ledger = Ledger(self._sources.get("files", []))
        self._saved_at, self._unsaved = time.monotonic(), False
        self._events_before, self._stopwatch = self.learner.events, Stopwatch()
        self._stop_signal = 0
        self._described: set[str] = set()
        self._progress = progress_bar()

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    @property
    def events_per_second(self) -> int:
        """Of this run, over the time spent reading, predicting and learning."""
        return round((self.learner.events - self._events_before) / self._stopwatch.seconds)

    def look_at(self, path: str, options: ReadOptions) -> None:
        """Fail now if a file that is read last has no layout."""
        if Path(path).is_file():
            with EventFile(path, options) as file:
                next(file.batches(), None)

    def learn(self, paths: Sequence[str], options: ReadOptions) -> None:
        """Learn the files in turn, or all together in the order of the column `options.stamp`."""
        with self._stopwatch.running():
            if options.stamp:
                self._learn_in_order(paths, options, options.stamp)
            else:
                for path in paths:
                    self._learn_file(path, options)
        if paths and options.describes == "item":
            self._described = set(map(str, self.learner.choices.items()))

    def save(self) -> None:
        if self._writer and self._unsaved:
            self._writer.write(self.learner, self._sources | {"files": self._ledger.to_state()})
        self._saved_at, self._unsaved = time.monotonic(), False

    def refresh(self) -> None:
        with self._task("Refreshing", None):
            self.learner.refresh()

    def score(self, paths: Sequence[str], options: ReadOptions) -> dict[str, Any]:
        held_out, rejected = HeldOut(self.learner), 0
        for path in paths:
            rejections = Rejections(path)
            with EventFile(path, options) as file:
                for batch in self._tracked(file, file.batches()):
                    held_out.score(batch)
                    _report(batch, rejections)
            rejections.finish()
            rejected += rejections.rejected
        return held_out.summary() | ({"rejected": rejected} if rejected else {})

    def _learn_file(self, path: str, options: ReadOptions) -> None:
        rejections = Rejections(path)
        with self._open(path, options) as file, self._stopping_between_batches():
            for batch in self._unlearned(file, rejections):
                self._learn_batch(batch)
                _report(batch, rejections)
                due = self._stop_signal or time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
                if due and not rejections.nearly_all:
                    self.save()
                self._stop_if_asked()
            rejections.finish()

    def _learn_in_order(self, paths: Sequence[str], options: ReadOptions, column: str) -> None:
        """No checkpoint is written on the way, since the ledger cannot describe half of a sorted file."""
        reports = [Rejections(path) for path in paths]
        batches, owners = [], []
        for number, path in enumerate(paths):
            with self._open(path, options) as file:
                for batch in with_sort_keys(self._unlearned(file, reports[number]), column, file.name):
                    batches.append(batch)
                    owners.append(number)
        with self._task("Learning", sum(map(len, batches))) as task:
            for origins, batch in in_order(batches):
                self._learn_batch(batch)
                files = np.array(owners)[origins]
                for number in np.unique(files):
                    _report(batch[files == number], reports[number])
                self._progress.advance(task, len(batch))
        for rejections in reports:
            rejections.finish()

    def _learn_batch(self, batch: Batch) -> None:
        if self._described and (named := batch[:_ROWS_COMPARED].item_ids()):
            if self._described.isdisjoint(named):
                log.warning(
                    "none of the first items answered about, such as %r, is in --items, which has %r; "
                    "ids must be written alike in both",
                    min(named),
                    min(self._described),
                )
            self._described = set()
        self.learner.process_batch(batch)

    def _open(self, path: str, options: ReadOptions) -> EventFile:
        return EventFile(path, options, rereadable=self._writer is not None)

    def _unlearned(self, file: EventFile, rejections: Rejections) -> Iterator[Batch]:
        if self._writer is None:
            yield from self._tracked(file, file.batches())
            return
        known = 0
        for skipped, batch in self._tracked(file, self._ledger.unlearned(file)):
            known += skipped
            rejections.accept(skipped)
            if len(batch):
                self._unsaved = True
                yield batch
        if known:
            log.info("%s: skipped %s rows that this state had already read", file.name, f"{known:,}")

    def _tracked(self, file: EventFile, batches: Iterator[Any]) -> Iterator[Any]:
        with self._task(printable(Path(file.name).name), file.size) as task:
            for batch in batches:
                yield batch
                self._progress.update(task, completed=file.position)

    @contextmanager
    def _task(self, description: str, total: int | None) -> Iterator[Any]:
        task = self._progress.add_task(description, total=total)
        try:
            yield task
        finally:
            self._progress.remove_task(task)

    @contextmanager
    def _stopping_between_batches(self) -> Iterator[None]:
        """With a state, the first SIGINT or SIGTERM waits for a checkpoint, and a second does not."""

        def defer(number: int, _: object) -> None:
            self._stop_signal = number
            restore.close()

        with ExitStack() as restore:
            for number in (signal.SIGINT, signal.SIGTERM) if self._writer else ():
                restore.callback(signal.signal, number, signal.signal(number, defer))
            yield
        if self._stop_signal:
            self.save()
            self._stop_if_asked()

    def _stop_if_asked(self) -> None:
        if self._stop_signal:
            log.info("Stopped after %s events. Run the same command to carry on.", f"{self.learner.events:,}")
            raise click.exceptions.Exit(128 + self._stop_signal)


def _report(batch: Batch, rejections: Rejections) -> None:
    rejections.accept(int((batch.kinds != REJECTED).sum()))
    for line, error in batch.rejections():
        rejections.reject(line, error)
