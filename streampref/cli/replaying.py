"""The work of `replay`: files into a learner, with progress, rejections and checkpoints."""

import logging
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import click
import numpy as np

from streampref.cli.inputs import Inputs
from streampref.cli.progress import progress_bar
from streampref.cli.rereading import Rereading, rereadings
from streampref.core.errors import EventError, OptionError
from streampref.core.jit.timing import Stopwatch
from streampref.core.types import Id
from streampref.events import Merge, UserUpdate
from streampref.events.batch import OTHER, Batch
from streampref.events.files import EventFile
from streampref.events.ledger import AGAIN, NEW, Ledger, Plan
from streampref.events.options import ReadOptions
from streampref.events.ordering import in_order, is_sorted_by_item, with_random_keys, with_sort_keys
from streampref.events.rejections import Rejections
from streampref.events.tables.clicks import CLICK_LAYOUTS
from streampref.learner import Learner
from streampref.learner.held_out import HeldOut
from streampref.learner.options import ModelOptions
from streampref.report.terminal import printable
from streampref.snapshot import StateFolder

CHECKPOINT_SECONDS = 60.0
_ROWS_COMPARED = 2000
_USERS_SHOWN = 10

log = logging.getLogger(__name__)


@dataclass
class _Input:
    """A file to learn. With a state it has a plan."""

    path: str
    options: ReadOptions
    plan: Plan | None = None
    rereading: Rereading | None = None

    def rejections(self) -> Rejections:
        return Rejections(self.path, self.options.max_rejected)


class Replay:
    """A new learner, or the one in the folder `state`."""

    def __init__(self, options: ModelOptions, state: Path | None, keep: str | None = None) -> None:
        self.learner = Learner.from_options(options)
        self.sources: dict[str, Any] = {}
        self._writer = checkpoint = None
        if state:
            self._writer, checkpoint = StateFolder(state, keep).claim(
                "replay", accept=lambda checkpoint: checkpoint.learner.require_options(options)
            )
            if checkpoint:
                self.learner, self.sources = checkpoint.learner, checkpoint.sources
        self._models = (self.learner.choices, self.learner.ratings, self.learner.recommender)
        self._resumed = checkpoint is not None
        self._ledger = Ledger(self.sources.get("files"), self.learner.events)
        self._under_way: Plan | None = None
        self._held = ExitStack()
        self._saved_at, self._unsaved = time.monotonic(), False
        self._events_before, self._stopwatch = self.learner.events, Stopwatch()
        self._stop_signal = 0
        self._described: set[str] = set()
        self._progress = progress_bar()

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()
        if self._writer:
            self._writer.close()
        if not self._progress.disable:
            self._progress.stop()

    @property
    def events_per_second(self) -> int:
        """Of this run, over the time spent reading, predicting and learning."""
        return round((self.learner.events - self._events_before) / self._stopwatch.seconds)

    @property
    def has_clicks(self) -> bool:
        """Once the files are studied: whether some table holds interactions or pages."""
        return any(layout in CLICK_LAYOUTS for layout in self._inputs.layouts.values())

    def study(self, groups: Sequence[tuple[Sequence[str], ReadOptions]]) -> None:
        """Judge all the command's files. A state's own options need not match the files of one run."""
        categorical = [name for model in self._models for name in model.categorical or ()]
        names = {"--controls": self.learner.choices.controls or (), "--categorical": categorical}
        files = [(path, options) for paths, options in groups for path in paths]
        with self._stopwatch.running(), self._task("Reading", None):
            self._inputs = self._held.enter_context(Inputs(files, {} if self._resumed else names))

    def learn(
        self,
        groups: Sequence[tuple[Sequence[str], ReadOptions]],
        new: Mapping[str, range],
        doubtful: str | None,
    ) -> None:
        """Learn each group of files in turn, or all of a group in the order of the column `options.stamp`.

        With a state, every file is first read through, so that a refusal comes before anything is saved.
        `new` and `doubtful` are the user's word on what has been learned, as `Ledger.plan` takes it.
        """
        inputs = [[_Input(path, options) for path in paths] for paths, options in groups]
        with self._stopwatch.running():
            if self._writer:
                every = [source for group in inputs for source in group]
                plans = self._ledger.plan(self._first_readings(every, new), doubtful)
                for source, plan in zip(every, plans, strict=True):
                    source.plan = plan
                readings = partial(self._first_readings, every, {})
                found = rereadings(self._writer.recovery, self.sources, plans, readings)
                for source, rereading in zip(every, found, strict=False):
                    source.rereading = rereading
            for group, (_, options) in zip(inputs, groups, strict=True):
                if options.stamp:
                    self._learn_in_order(group, options.stamp)
                else:
                    for source in group:
                        if self._needs_shuffling(source):
                            self._learn_in_order([source], None)
                        else:
                            self._learn_file(source)
                if group and options.describes == "item":
                    self._described = set(map(str, self.learner.choices.items()))
        if (categories := self.learner.categories) and categories.uncategorised:
            if not categories.learners:
                raise OptionError(f"--by: no answer has a value for {categories.column!r}")
            log.warning(
                "%s answers have no %s, and count only in the overall findings",
                f"{categories.uncategorised:,}",
                printable(categories.column),
            )

    def save(self) -> None:
        self._enter_progress()
        if self._writer and (self._unsaved or self._ledger.changed):
            self.sources = self.sources | {"files": self._ledger.to_state(self.learner.events)}
            self._writer.write(self.learner, self.sources)
        self._saved_at, self._unsaved, self._ledger.changed = time.monotonic(), False, False

    def refresh(self) -> None:
        with self._task("Refreshing", None):
            self.learner.refresh()

    def score(self, paths: Sequence[str], options: ReadOptions) -> dict[str, Any]:
        held_out, rejected = HeldOut(self.learner), 0
        for path in paths:
            rejections = Rejections(path, options.max_rejected)
            with self._inputs.open(path, options) as file:
                for batch in self._tracked(file, file.batches()):
                    held_out.score(batch)
                    rejections.count(batch)
            rejections.finish()
            rejected += rejections.rejected
        return held_out.summary() | ({"rejected": rejected} if rejected else {})

    def _first_readings(
        self, inputs: list[_Input], new: Mapping[str, range]
    ) -> Iterator[tuple[EventFile, range | None]]:
        for source in inputs:
            with self._open(source) as file, self._task(f"Checking {_title(file)}", None):
                yield file, new.get(source.path)

    def _open(self, source: _Input) -> AbstractContextManager[EventFile]:
        return self._inputs.open(source.path, source.options)

    def _enter_progress(self) -> None:
        if self._under_way:
            self._ledger.enter(self._under_way)

    def _learn_file(self, source: _Input) -> None:
        rejections = source.rejections()
        with self._stopping_between_batches():
            self._under_way = source.plan
            for batch in self._unlearned(source, rejections):
                self._learn_batch(batch)
                rejections.count(batch)
                due = self._stop_signal or time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
                if due and rejections.rare:
                    self.save()
                self._stop_if_asked()
            rejections.finish()
            self._enter_progress()
            self._under_way = None

    def _needs_shuffling(self, source: _Input) -> bool:
        """The recommender takes order for time, so a dump's last items would be what is popular now.

        The rater does not need it, so ratings are spared the memory where nothing is recommended.
        """
        layout = self._inputs.layouts.get(source.path)
        matters = layout == "interactions" or (layout == "ratings" and self.learner._recommends)
        if not matters or (source.plan and source.plan.settled):
            return False
        with self._open(source) as file:
            if not is_sorted_by_item(file.batches()):
                return False
        log.warning(
            "%s is sorted by item and not by time, so its rows are learned in a random order. If it has "
            "times, give --order-by and their column",
            printable(file.name),
        )
        return True

    def _learn_in_order(self, inputs: list[_Input], column: str | None) -> None:
        """With no column the order is random.

        No checkpoint is written on the way, since the ledger cannot describe half of a sorted file.
        """
        reports = [source.rejections() for source in inputs]
        batches, owners = [], []
        for number, (source, report) in enumerate(zip(inputs, reports, strict=True)):
            unlearned = self._unlearned(source, report)
            keyed = with_sort_keys(unlearned, column, report.name) if column else with_random_keys(unlearned)
            for batch in keyed:
                batches.append(batch)
                owners.append(number)
            if source.plan:
                self._ledger.enter(source.plan)
        with self._task("Learning", sum(map(len, batches))) as task:
            for origins, batch in in_order(batches):
                self._learn_batch(batch)
                files = np.array(owners)[origins]
                for number in np.unique(files):
                    reports[number].count(batch[files == number])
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
        events = batch.a[batch.rows(OTHER)].tolist() if self._writer else []
        suspects = self._ledger.perhaps_forgotten([e.user for e in events if isinstance(e, UserUpdate)])
        strangers = [user for user in suspects if not self._has_answers(user)]
        users = self._count_users() if strangers else 0
        self.learner.process_batch(batch)
        if strangers and self._count_users() > users:
            log.warning(
                "users who may have been forgotten were added again with their features: %s. The state "
                "keeps no forgotten id, so it cannot be sure. If they were, remove their rows and "
                "forget them again",
                ", ".join(map(repr, strangers[:_USERS_SHOWN]))
                + f" and {len(strangers) - _USERS_SHOWN:,} more" * (len(strangers) > _USERS_SHOWN),
            )

    def _has_answers(self, user: Id) -> bool:
        try:
            return any(model.answers_of(user) for model in self._models)
        except EventError:  # A bad id, which is reported with its line when it is learned
            return False

    def _count_users(self) -> int:
        counts = [model.counts() for model in self._models]
        return sum(count["users"] + count["evicted_users"] for count in counts)

    def _erase_again(self, batch: Batch) -> None:
        """Apply erasures and merges that are probably known. They count only if they were not."""
        users, events = self._count_users(), self.learner.events
        changes = any(self._has_answers(e.old) for e in batch.a.tolist() if isinstance(e, Merge))
        self.learner.process_batch(batch)
        if changes or self._count_users() != users:
            self._unsaved = True
        else:
            self.learner.events = events

    def _unlearned(self, source: _Input, rejections: Rejections) -> Iterator[Batch]:
        plan = source.plan
        if plan and plan.settled:
            plan.done = len(plan.scan)
            rejections.known += plan.done
        elif plan:
            with self._open(source) as file:
                plan.require_same_rows(file)
                batches = file.batches(replace(source.options, extras=False))
                for batch, verdicts in plan.sift(self._tracked(file, batches)):
                    rejections.known += int((verdicts != NEW).sum())
                    if (verdicts == AGAIN).any():
                        self._erase_again(batch[verdicts == AGAIN])
                    if (verdicts == NEW).any():
                        self._unsaved = True
                        fresh = batch[verdicts == NEW]
                        if len(fresh := source.rereading.sift(fresh) if source.rereading else fresh):
                            yield fresh
        else:
            with self._open(source) as file:
                yield from self._tracked(file, file.batches())
        if plan:
            plan.report_skipped()

    def _tracked(self, file: EventFile, batches: Iterator[Any]) -> Iterator[Any]:
        with self._task(_title(file), file.size) as task:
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


def _title(file: EventFile) -> str:
    return printable(Path(file.name).name)
