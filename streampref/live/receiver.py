"""Learns the events that are posted to it: check, write to the journal, learn, and only then answer."""

import logging
import math
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple, Self

from streampref import journal
from streampref.core.errors import EventError, OptionError, SourceError, StateError
from streampref.events.batch import Batch
from streampref.journal import Entry, Journal, Receipt
from streampref.learner import Learner
from streampref.learner.options import ModelOptions
from streampref.live import posts
from streampref.live.health import Pulse
from streampref.live.inbox import Inbox, Post
from streampref.live.pacing import Pace
from streampref.live.runner import Runner
from streampref.live.shard import CHECKPOINT_EVENTS, CHECKPOINT_SECONDS, LiveShard
from streampref.report.saved import data_of
from streampref.snapshot import Routing, StateFolder, SupersededError

_TICK_SECONDS = 0.25
_RETRY_SECONDS = 10.0
_LARGEST_SLICE = 16_384
_LEAST_SLICE_SECONDS = 0.005
"""Each cut costs about 0.3 ms."""
_BETWEEN_BURSTS = 15
"""Events that usually lie between two bursts of a refresh, at the least."""

log = logging.getLogger(__name__)


@dataclass
class JournalShard(LiveShard):
    offset: int
    """That of the next event."""

    def position(self) -> dict[str, Any]:
        return journal.moved_to(self.sources, self.offset)


class _Health(Pulse):
    def __init__(self, inbox: Inbox) -> None:
        super().__init__()
        self._inbox = inbox
        self._failures: dict[str, str | None] = {}

    def note(self, job: str, failure: Exception | None) -> None:
        """A job's failure is a problem until it next succeeds."""
        if failure and not self._failures.get(job):
            log.warning("%s", failure)
        self._failures = self._failures | {job: str(failure) if failure else None}

    def lag(self) -> int:
        return self._inbox.requests

    def problem(self) -> str | None:
        return super().problem() or next(filter(None, self._failures.values()), None)


class _Accepted(NamedTuple):
    post: Post
    entry: Entry
    batch: Batch


class Receiver(Runner[JournalShard]):
    """The source behind `serve --learn`. Entering it loads the state, and `run` then does the work.

    Parameters
    ----------
    state
        The folder of checkpoints, which is made if there is none.
    model
        The estimators' options, as in `{"choices": {"window": None}, "ratings": {"order": 1}}`.
    checkpoint_seconds, checkpoint_events
        The model is saved after this long or this many events, whichever comes first.
    keep
        Which checkpoints to keep: how many of the last, then ages, as in "3,1h,1d". The state remembers it.
    """

    _health: _Health

    def __init__(
        self,
        state: str | PathLike[str],
        model: ModelOptions | None = None,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
        checkpoint_events: int = CHECKPOINT_EVENTS,
        keep: str | None = None,
    ) -> None:
        if not (checkpoint_seconds > 0 and checkpoint_events >= 1):
            raise OptionError("checkpoint_seconds must be above 0, and checkpoint_events at least 1")
        super().__init__(model)
        self.inbox = Inbox()
        self.folder = StateFolder(state, keep)
        self._schedule = checkpoint_seconds, checkpoint_events
        self._health = _Health(self.inbox)
        # By CPU time: if the wait for queries counted, the slices would shrink to nothing under many.
        self._checking, self._learning = (Pace(0, 1, _LARGEST_SLICE, time.thread_time) for _ in range(2))
        self._ticked_at = self._retry_at = -math.inf

    def __enter__(self) -> Self:
        self.folder.require_shards(1)
        with ExitStack() as stack:
            self._journal = stack.enter_context(closing(Journal(self.folder.shard_path())))
            stack.callback(self._drop_model)
            self._load()
            self._save()  # finds a folder that cannot be written
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        self.inbox.close()
        self._close()

    def run(self) -> None:
        """Learn until `stop`, SIGTERM or Ctrl-C, and then save."""
        with self._stopping_on_signals(), closing(self.inbox):
            while not self._held.stopping:
                self._step()
        if self._shard.changed():
            self._save()

    def data(self) -> list[str]:
        return data_of(shard.sources | shard.position() for shard in self._held.shards.values())

    def _load(self) -> None:
        writer, checkpoint = self.folder.claim(
            journal.OWNER, accept=lambda found: found.learner.require_options(self.model)
        )
        if checkpoint:
            log.info("Continuing from %s.", checkpoint.path)
            learner, sources = checkpoint.learner, checkpoint.sources
        else:
            log.info("%s has no checkpoint, so a new state begins.", self.folder.path)
            learner = Learner.from_options(self.model)
            sources = journal.catch_up(self.folder.shard_path(), learner, {})
        routing = checkpoint.routing if checkpoint else Routing()
        self._shard = JournalShard(0, learner, writer, routing, sources, journal.position(sources))
        self._held.hold({0: self._shard})

    def _drop_model(self) -> None:
        for shard in self._held.shards.values():
            shard.writer.close()
        self._held.hold({})

    def _step(self) -> None:
        taken = self.inbox.take(_TICK_SECONDS)
        self._health.beat()
        try:
            if time.monotonic() - self._ticked_at >= _TICK_SECONDS:
                self._ticked_at = time.monotonic()
                self._tick()
                self._shard.writer.require_current()
            self._checking.seconds = self._learning.seconds = self._slice_seconds()
            if accepted := self._accept(taken):
                self._commit(accepted)
        finally:
            self.inbox.put_back([post for post in taken if not post.answer.done()])
        if self._shard.due(*self._schedule) and time.monotonic() >= self._retry_at:
            self._try_to_save()

    def _accept(self, taken: list[Post]) -> list[_Accepted]:
        """Answers the bad requests and the repeats. One whose key is under way is left for the next step."""
        accepted: dict[object, _Accepted] = {}
        for post in taken:
            try:
                if post.key in accepted or self._is_answered_before(post):
                    continue
                entry, batch = posts.checked(post, self._shard.learner, self._held.lock, self._checking)
            except EventError as error:
                post.answer.set_exception(error.with_traceback(None))
                continue
            if entry.events:
                accepted[post.key or id(post)] = _Accepted(post, entry, batch)
            else:
                post.answer.set_result((Receipt(self._shard.offset, 0), False))
        return list(accepted.values())

    def _is_answered_before(self, post: Post) -> bool:
        if not (known := post.key and self._journal.find(post.key)):
            return False
        receipt, digest = known
        if digest and journal.is_passed_over(self._shard.sources, receipt):
            return False  # a rollback has unlearned it, and nobody in it has been forgotten
        if digest not in (None, posts.digest(post.body)):
            raise EventError(
                "this Idempotency-Key was used for another body, so nothing was learned. Give each request "
                "its own key, and send a retry byte for byte as before"
            )
        post.answer.set_result((receipt, True))
        return True

    def _commit(self, accepted: list[_Accepted]) -> None:
        shard = self._shard
        try:
            self._journal.append(shard.offset, [one.entry for one in accepted])
        except StateError as error:
            self._health.note("journal", error)
            for one in accepted:
                one.post.answer.set_exception(SourceError(f"nothing was learned: {error}"))
            return
        self._health.note("journal", None)
        for post, _, batch in accepted:
            try:
                self._learn(batch)
            except Exception as error:
                self._undo(post, error)
                return
            post.answer.set_result((Receipt(shard.offset, len(batch)), False))
            shard.offset += len(batch)
            shard.unsaved += len(batch)

    def _learn(self, batch: Batch) -> None:
        held, learner = self._held, self._shard.learner
        models = learner.choices, learner.ratings, learner.recommender
        for part in self._learning.slices(len(batch)):
            events = batch[part]
            clocks = [model.clock for model in models]
            with held.lock:
                learner.process_batch(events)
            posts.require_sound(events)
            held.messages += len(events)
            self._health.beat()
            self._learning.seconds = self._slice_seconds()
            # A refresh works in bursts of a few milliseconds, which the pace cannot foresee: one to a slice.
            until_bursts = [
                one.until_refresh * len(events) // (one.clock - clock)
                for one, clock in zip(models, clocks, strict=True)
                if one.clock != clock and held.is_serving()
            ]
            self._learning.cap = min(until_bursts, default=_LARGEST_SLICE) + _BETWEEN_BURSTS

    def _slice_seconds(self) -> float:
        return max(self._held.slice_seconds(), _LEAST_SLICE_SECONDS)

    def _undo(self, post: Post, error: Exception) -> None:
        """The model failed on a request that passed the checks, and may hold a part of it."""
        log.warning("Loading the model again, without a request that it failed on.", exc_info=error)
        self._drop_model()
        self._journal.withdraw(self._shard.offset)
        self._load()
        if not isinstance(error, EventError):
            error = EventError(f"the model failed on this request, and none of it was learned: {error!r}")
        post.answer.set_exception(error)

    def _try_to_save(self) -> None:
        """The journal holds all that a checkpoint would, so the service goes on without one."""
        try:
            self._save()
        except SupersededError:
            raise
        except (StateError, OSError) as error:
            self._health.note("checkpoint", error)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        else:
            self._health.note("checkpoint", None)

    def _save(self) -> None:
        self._journal.mark(self._shard.offset)
        self._shard.save(self._held.lock)
