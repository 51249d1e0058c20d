"""Keeps the votes that the history is about to lose.

The history drops a comparison when it leaves the window, or when its user or variant is evicted. Before any
of those, the archive copies all that is new to it. Answers stay single, and so can be erased, at least
while they are in the window. Older ones are summed into totals.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.likelihoods import FIRST
from streampref.choices.refresh.window import renumbered
from streampref.choices.votes.controls import LARGEST, controls_of
from streampref.choices.votes.records import (
    Answers,
    Votes,
    appearances,
    joined,
    no_answers,
    rows_of,
    votes_of,
)
from streampref.choices.votes.totals import in_panels, summed
from streampref.core.arrays import with_room
from streampref.core.codec import Int64, dump, load, require, require_within
from streampref.core.history import History, latest
from streampref.core.ids import NOBODY
from streampref.core.refresher import Job, Work
from streampref.core.types import Id, State
from streampref.items.catalogue import Catalogue
from streampref.items.names import Name
from streampref.items.units import Change
from streampref.items.watch import Write, setting


class Poll(NamedTuple):
    """Votes, and all else that a leaderboard needs. It shares nothing that the model changes."""

    votes: Votes  # of places in `ids`
    ids: list[Id | None]  # None for what is not listed, such as "none of these"
    counts: np.ndarray  # by place: the answers that it took part in
    controls: list[Name]

    def names(self) -> set[str]:
        return {str(id_) for id_ in self.ids if id_ is not None}


class _Totals(NamedTuple):
    votes: Votes
    counts: Annotated[Int64, "rows"]  # by item row
    level: int  # in `priors.TOTALS`
    until: int  # no later answer is among them
    made: int  # the clock when they were summed; an item row that was born since is another item's


class _Kept(NamedTuple):
    """Never changed, but replaced whole."""

    answers: tuple[Answers, ...]  # in pieces, each under half as long as the one before
    totals: _Totals
    controls: list[Name]
    copied: int  # the clock up to which the history has been copied
    evicted: int  # the clock when a voter's row was last freed for another
    left: int  # the answers up to this time had left the window when the last refresh began


class _Summing(NamedTuple):
    """Work done ahead, which holds only while `kept` is the archive's. It is never saved."""

    kept: _Kept
    job: Job[_Kept, _Kept]
    result: _Kept | None = None


class Archive:
    def __init__(self, history: History, catalogue: Catalogue) -> None:
        self._history, self._catalogue = history, catalogue
        totals = _Totals(votes_of(no_answers()), np.zeros(0, np.int64), 0, 0, 0)
        self._kept = _Kept((no_answers(),), totals, [], 0, 0, 0)
        self._ahead: _Summing | None = None
        self.erasures = 0  # since this object was made, for those who cache what they have read

    def before_trim(self) -> None:
        """At the start of a refresh. It sums up what had left the window by the start of the last one."""
        start = self._history.window_start
        if self._kept.left and (summed_up := self._work(math.inf)) and summed_up is not self._kept:
            self._kept = summed_up._replace(totals=summed_up.totals._replace(made=self._history.clock))
        if self._kept.copied < start:
            self._copy()
        self._kept, self._ahead = self._kept._replace(left=start), None

    def work_ahead(self) -> None:
        """A step of that sum, so that no one call takes long. The result is the same if none was taken."""
        if self._kept.left and (self._ahead is None or self._ahead.kept is self._kept):
            self._work(1)

    def _work(self, steps: float) -> _Kept | None:
        ahead, self._ahead = self._ahead, None  # work that an exception cuts short cannot go on
        if ahead is None or ahead.kept is not self._kept:
            ahead = _Summing(self._kept, Job(self._summed_up, self._kept))
        self._ahead = ahead._replace(result=ahead.result or ahead.job.advance(steps))
        return self._ahead.result

    def before_eviction(self, users: np.ndarray | None) -> None:
        """Of these users' rows, or with None of some items or variants."""
        if users is None or (self._history.log.users["last_seen"][users] > self._kept.copied).any():
            self._copy()
        evicted = self._kept.evicted if users is None else self._history.clock
        self._kept = self._kept._replace(evicted=evicted)  # a new object, which voids any work done ahead

    def forget(self, user: int) -> None:
        """Call while the history still has the user."""
        pieces = tuple(rows_of(one, ~self._given_by(one, user)) for one in self._kept.answers)
        self._kept, self.erasures = self._kept._replace(answers=pieces), self.erasures + 1

    def answers_of(self, user: int) -> tuple[Answers, list[Name]]:
        """Those that are kept singly, which `forget` would erase; and their controls."""
        pieces = [self._living(rows_of(one, self._given_by(one, user))) for one in self._kept.answers]
        return joined(pieces), self._kept.controls

    def _given_by(self, answers: Answers, user: int) -> np.ndarray:
        """Before an eviction, the row may have been another user's."""
        log, theirs = self._history.log, answers.voter == user
        if (doubtful := theirs & (answers.time <= self._kept.evicted)).any():
            held = latest(log, user, log.users["count"].item(user))["time"]
            theirs[doubtful] = np.isin(answers.time[doubtful], held)
        return theirs

    def merge(self, source: int, target: int) -> None:
        pieces = (
            one._replace(voter=np.where(moved, target, one.voter))
            if (moved := one.voter == source).any()
            else one
            for one in self._kept.answers
        )
        self._kept = self._kept._replace(answers=tuple(pieces))

    def restatement(self, feature: str, change: Change) -> list[Write]:
        """What puts the earlier votes' values of a control in its new unit."""
        kept = self._kept
        if Name(feature) not in kept.controls:
            return []
        answers, totals, column = joined(kept.answers), kept.totals.votes, kept.controls.index(Name(feature))
        single, summed_up = answers.controls.astype(float), totals.controls.astype(float)
        single[answers.time <= change.since, column : column + 1] *= change.factor
        summed_up[:, column : column + 1, 0] *= change.factor
        single, summed_up = (one.clip(-LARGEST, LARGEST).astype(np.float32) for one in (single, summed_up))
        new_totals = kept.totals._replace(votes=totals._replace(controls=summed_up))
        kept = kept._replace(answers=(answers._replace(controls=single),), totals=new_totals)
        return setting(self, _kept=kept, erasures=self.erasures + 1)

    def poll(self, recent: bool) -> Poll:
        """Every vote, or those in the window."""
        answers, controls = self._answers(self._history.window_start if recent else 0)
        votes, counts = votes_of(answers), appearances(answers, len(self._catalogue))
        if not recent and self._kept.totals.until:
            totals, old_counts = self._totals()
            # A voter's old votes and new ones are not independent, so they must be in one panel.
            votes = joined([totals, votes._replace(voter=in_panels(votes.voter, self._kept.totals.level))])
            counts += old_counts
        named = self._catalogue.variants["named"][: len(self._catalogue)]
        rows, number = renumbered(np.concatenate([np.flatnonzero(named), votes.a, votes.b]), len(named))
        ids = [self._catalogue.ids.ids[row] if named[row] else None for row in rows.tolist()]
        return Poll(votes._replace(a=number[votes.a], b=number[votes.b]), ids, counts[rows], controls)

    def all_votes(self) -> Votes:
        """Of item rows."""
        return joined([self._totals()[0], votes_of(self._answers(0)[0])])

    def votes_after(self, time: int) -> Votes | None:
        """Of item rows. None if they can no longer be told from earlier ones."""
        return votes_of(self._answers(time)[0]) if time >= self._kept.totals.until else None

    def _answers(self, since: int) -> tuple[Answers, list[Name]]:
        """The single answers after a time: those that were copied, and the rest from the history."""
        kept = self._kept
        new, controls = self._from_history(max(since, kept.copied))
        old = [self._living(rows_of(one, one.time > since)) for one in kept.answers if since < kept.copied]
        return joined([*old, new]), controls

    def _living(self, answers: Answers) -> Answers:
        """With `NOBODY` for each item that has been evicted."""
        a, b = (self._item_rows(side, answers.time) for side in (answers.a, answers.b))
        return answers._replace(a=a, b=b)

    def _item_rows(self, variants: np.ndarray, times: np.ndarray | int) -> np.ndarray:
        """Of variants as they were at these times, or `NOBODY` if their rows have been freed since."""
        records = self._catalogue.variants
        return records["item_row"][variants] * (records["born"][variants] < times)

    def _totals(self) -> tuple[Votes, np.ndarray]:
        """Without the items that have been evicted."""
        votes, counts, _, _, made = self._kept.totals
        rows = np.arange(len(self._catalogue))
        living = (self._item_rows(rows, made) == rows) & (rows != NOBODY)
        return rows_of(votes, living[votes.a] & living[votes.b]), with_room(counts, len(rows)) * living

    def _from_history(self, since: int) -> tuple[Answers, list[Name]]:
        users, starts, events = self._history.window(since)
        times, kinds, places = events["time"].copy(), events["kind"].copy(), np.arange(len(events))
        sides = [self._item_rows(events[side], times) for side in "ab"]
        values, controls = controls_of(self._catalogue, self._kept.controls, events, sides)
        voters = np.repeat(users.astype(np.int32), np.diff(starts))
        answers = Answers(times, voters, sides[0], sides[1], kinds, events["weight"].copy(), values)
        if (kinds > FIRST).any():
            # The start of an answer may be gone, or before `since`. The rest of it says nothing alone.
            firsts = np.maximum.accumulate(places * (kinds <= FIRST))
            whole = (times - times[firsts] == places - firsts) & (kinds[firsts] <= FIRST)
            answers = rows_of(answers._replace(time=times[firsts]), whole)
        return answers, controls

    def _copy(self) -> None:
        kept, clock = self._kept, self._history.clock
        if kept.copied < clock:
            new, controls = self._from_history(kept.copied)
            pieces = [*kept.answers, new]
            while len(pieces) > 1 and len(pieces[-2].a) <= 2 * len(pieces[-1].a):
                pieces[-2:] = [joined(pieces[-2:])]
            self._kept = kept._replace(answers=tuple(pieces), controls=controls, copied=clock)

    def _summed_up(self, kept: _Kept) -> Work[_Kept]:
        """Waits until there are more answers than totals, so that the cost of each stays the same."""
        until = min(kept.left, kept.copied)
        if sum(np.count_nonzero(one.time <= until) for one in kept.answers) <= len(kept.totals.votes.a):
            return kept
        answers, (totals, counts) = joined(kept.answers), self._totals()
        old = self._living(rows_of(answers, answers.time <= until))
        rest = rows_of(answers, answers.time > until)
        yield 1
        votes, level = yield from summed(joined([totals, votes_of(old)]), kept.totals.level)
        counts = np.trim_zeros(counts + appearances(old, len(counts)), "b")
        return kept._replace(answers=(rest,), totals=_Totals(votes, counts, level, until, kept.totals.made))

    def to_state(self) -> State:
        kept = self._kept
        parts = {"answers": dump(joined(kept.answers)), "totals": dump(kept.totals)}
        return kept._asdict() | parts | {"controls": list(map(list, kept.controls))}

    def restore(self, state: State | None) -> None:
        """With None, all that is known of the past is in the history."""
        if state is None:
            return
        answers, totals = load(Answers, state["answers"]), load(_Totals, state["totals"])
        controls = [Name(*name) for name in state["controls"]]
        for table in (answers, totals.votes):
            require_within("items of votes", np.append(table.a, table.b), len(self._catalogue) - 1)
            require("controls of votes", table.controls.shape[1] <= len(controls))
        require("totals of votes", 0 <= totals.level < len(priors.TOTALS))
        clocks = [int(state[name]) for name in ("copied", "evicted", "left")]
        self._kept = _Kept((answers,), totals, controls, *clocks)
