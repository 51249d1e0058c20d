"""Plans a command's files against what has been learned, and enters them as they are learned."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, compress
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from streampref.core.types import Id
from streampref.events.files import EventFile
from streampref.events.ledger import format1
from streampref.events.ledger.cells import compare_cells, compare_readings, digest_cells
from streampref.events.ledger.evidence import DOUBTFUL, KNOWN, NEW, Evidence
from streampref.events.ledger.hashing import RollingHash
from streampref.events.ledger.matching import match
from streampref.events.ledger.plan import Plan
from streampref.events.ledger.records import Entry, Records
from streampref.events.ledger.scan import ANSWER, ANY_KIND, FORGET, USER, Scan, scan, tags, union
from streampref.events.ledger.updates import is_opening, plan_updates


@dataclass
class _Saved:
    entries: list[Any] = field(default_factory=list)
    kept: list[tuple[int, int]] = field(default_factory=list)
    rows: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.uint32))
    blocks: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.uint64))
    forgotten: list[int] = field(default_factory=list)
    """The tags of the users who were forgotten."""
    unseen_erasures: bool = False
    events: int = 0


def _load(saved: Any, events: int) -> tuple[_Saved, list[Entry]]:
    if isinstance(saved, dict):
        return _Saved(**saved), msgspec.convert(saved["entries"], list[Entry])
    entries = format1.entries_of(saved or [])
    return _Saved(unseen_erasures=bool(entries), events=events if entries else 0), entries


def files_of(saved: Any) -> list[dict[str, Any]]:
    """The name of each file that had new events, and their number."""
    return [{"name": entry.name, "events": entry.learned} for entry in _load(saved, 0)[1] if entry.learned]


class Ledger:
    """`saved` is what `to_state` gave, and `events` is how many events the learner has now."""

    def __init__(self, saved: Any, events: int) -> None:
        state, entries = _load(saved, events)
        parts = np.split(state.rows, np.cumsum([size for _, size in state.kept]))
        kept = {number: part for (number, _), part in zip(state.kept, parts, strict=False)}
        self._records = Records(entries, kept, state.blocks)
        self._forgotten, self._unseen_erasures = set(state.forgotten), state.unseen_erasures
        self._erased: set[str] = set()
        self.changed = False
        if events != state.events:  # A consumer has learned something, and may have forgotten anyone.
            self._unseen_erasures = True
            entries[:] = [replace(entry, name="", exact=None) for entry in entries]
            entries.append(Entry(self._records.next_number, kinds=ANY_KIND))

    def to_state(self, events: int) -> dict[str, Any]:
        records = self._records
        entries = [replace(e, name="") if self._names_erased(e.name) else e for e in records.entries]
        kept = [(number, len(rows)) for number, rows in records.kept.items()]
        rest = (records.all_kept(), records.blocks, sorted(self._forgotten), self._unseen_erasures, events)
        return vars(_Saved(msgspec.to_builtins(entries), kept, *rest))

    def keep_only(self, names: Collection[str]) -> None:
        """Drop what could tell who has been forgotten since: all other names, and the exact digests."""
        entries = self._records.entries
        entries[:] = [replace(e, name=e.name if e.name in names else "", exact=None) for e in entries]

    def has_read(self, scan: Scan) -> bool:
        """Whether it has read this very file, which has not been written since."""
        return any(e.stamp == scan.stamp != 0 and e.rows == len(scan) for e in self._records.entries)

    def _names_erased(self, name: str) -> bool:
        letters = _letters(name) if self._erased else ""
        bounds = combinations(range(len(letters) + 1), 2)
        return any(letters[start:stop] in self._erased for start, stop in bounds)

    def perhaps_forgotten(self, users: Sequence[Id]) -> list[Id]:
        """The users who may have been forgotten. All who were are among them."""
        tagged = zip(users, tags(users).tolist(), strict=True)
        return [user for user, tag in tagged if self._unseen_erasures or tag in self._forgotten]

    def plan(
        self, files: Iterable[tuple[EventFile, range | None]], doubtful: str | None = None
    ) -> list[Plan]:
        """Read the files of one command, each with the lines that the user has declared to be new.

        `doubtful` is `skip` or `learn`. Without it, rows that may have been learned raise `StateError`.
        """
        records, plans, openings = self._records.copy(), list[Plan](), []
        for number, (file, new_lines) in enumerate(files, records.next_number):
            if plans and plans[-1].scan.has_answers:  # Files of one command may overlap each other too.
                _enter(records, plans[-1], len(plans[-1].scan))
            plans.append(plan := Plan(number, scan(file)))
            openings.append(_plan_answers(plan, file, new_lines, records))
            plan.settle_doubts(doubtful)
        plan_updates(plans, openings, self._records.entries)
        return plans

    def enter(self, plan: Plan) -> None:
        """Record the file as far as `plan.done`. Call it only when those rows have been learned."""
        scan, records = plan.scan, self._records
        applied = (plan.verdicts != KNOWN)[: plan.done][scan.kinds[: plan.done] == FORGET]
        if users := list(compress(scan.forgotten, applied)):
            self._forgotten.update(tags(users).tolist())
            self._erased.update(_letters(str(user)) for user in users)
            records.entries = [replace(entry, exact=None) for entry in records.entries]
        if union(scan.kinds[plan.verdicts == NEW]) == USER and plan.done == len(scan):
            self._unseen_erasures = False
        self.changed |= _enter(records, plan, plan.done)


def _plan_answers(plan: Plan, file: EventFile, new_lines: range | None, records: Records) -> list[Entry]:
    """Returns the file's earlier versions without answers, which only the whole command can decide on."""
    scan = plan.scan
    old = [entry for entry in records.entries if entry.end]
    plan.asked.update(entry.number for entry in old if entry.name == scan.name)
    if file.reader and scan.has_answers:
        plan.table_rows, plan.cells = digest_cells(file.reader)
    if new_lines:
        _declare_new(plan, new_lines, _prefixes(scan, records.entries))
        return []
    if scan.has_answers:
        match(plan, records)
        if file.reader:
            compare_cells(plan, file.reader.table, records.entries)
            compare_readings(plan, records.entries)
    prefixes = [] if union(scan.kinds[:1]) == ANSWER else _prefixes(scan, records.entries)
    if old and (plan.verdicts != KNOWN).any():
        prefixes += format1.match(plan, file, old)
    return [entry for entry in prefixes if is_opening(entry, scan)]


def _enter(records: Records, plan: Plan, rows: int) -> bool:
    """Whether there was anything to enter. A whole file replaces the earlier versions that it contains."""
    scan, prefix, new = plan.scan, plan.prefix, plan.verdicts[:rows] == NEW
    whole = rows == len(scan)
    unchanged = prefix and prefix.rows == rows and not prefix.end and scan.trailing <= prefix.trailing
    if not new.any() and (unchanged or not whole or not rows):
        return False
    replaced = [
        e for e in plan.contained if whole and (e.end or e.name == scan.name or e.stamp == scan.stamp != 0)
    ]
    numbers = {entry.number for entry in replaced}
    # Any other name could be that of a user who was forgotten earlier.
    named = any(e.name == scan.name for e in replaced) or new.any()
    entry = replace(
        Entry.of(plan.number, scan, rows),
        name=scan.name if named and (scan.has_answers or not scan.forgotten) else "",
        learned=int(new.sum()) + _learned(replaced),
        kinds=union(scan.kinds[:rows][new]) | (union([e.kinds for e in replaced]) & union(scan.kinds)),
        overlaps=sorted({*plan.overlaps, *(number for e in replaced for number in e.overlaps)} - numbers),
        exact=plan.exact if whole and new.any() else None,
        declared_new=plan.declared_new,
        table_rows=plan.table_rows,
        cells=plan.cells if whole else [],
    )
    records.entries = [replace(e, asked=True) if e.number in plan.asked else e for e in records.entries]
    records.add(entry, scan, ~plan.recorded[:rows], numbers | {plan.number})
    return True


def _learned(entries: list[Entry]) -> int:
    """Format 1 counted in each version of a file the events of the earlier ones too."""
    old = {entry.name: entry.learned for entry in sorted(entries, key=lambda e: e.rows) if entry.end}
    return sum(old.values()) + sum({e.number: e.learned for e in entries if not e.end}.values())


def _letters(text: str) -> str:
    """File names often spell the punctuation of an id in another way."""
    return "".join(filter(str.isalnum, text.casefold()))


def _prefixes(scan: Scan, entries: list[Entry]) -> list[Entry]:
    hashes = RollingHash(scan.prints)
    return [e for e in entries if 0 < e.rows <= len(scan) and hashes.of(0, e.rows) == e.digest]


def _declare_new(plan: Plan, lines: range, prefixes: list[Entry]) -> None:
    """The user's word holds once: it is not taken again for the file that it was said of."""
    scan = plan.scan
    plan.declared_new = True
    plan.verdicts[(scan.lines < lines.start) | (scan.lines >= lines.stop)] = KNOWN
    for entry in prefixes:
        rows = np.arange(entry.rows)
        if entry.declared_new and entry.stamp == scan.stamp:
            plan.mark(rows, KNOWN, entry)
            plan.contains(entry, at_start=True)
        elif entry.declared_new and entry.name == scan.name:
            plan.mark(rows, min(DOUBTFUL, Evidence(scan).judge(0, entry.rows, None, 0)), entry)
