"""Files that come again after a rollback. The ledgers that it replaced tell which rows have been seen."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streampref.events.batch import Batch
from streampref.events.files import EventFile
from streampref.events.ledger import NEW, Ledger, Plan
from streampref.snapshot.recovery import Recovery
from streampref.snapshot.rollback import FORMER_LEDGERS
from streampref.snapshot.skips import file_log
from streampref.snapshot.stretches import Span, covered


@dataclass
class Rereading:
    recovery: Recovery
    log: str
    unseen_lines: np.ndarray
    """True at the lines whose events are new even to the former ledgers, and once more for all beyond."""

    def sift(self, batch: Batch) -> Batch:
        """Lines are passed over only as they were seen: a later file may have the same name."""
        seen = ~self.unseen_lines.take(batch.lines, mode="clip")
        passed = seen & covered(self.recovery.detour.stretches, self.log, batch.lines, batch.lines)
        return batch[self.recovery.sift(batch, seen, passed)]


def rereadings(
    recovery: Recovery,
    sources: Mapping[str, Any],
    plans: Sequence[Plan],
    readings: Callable[[], Iterable[tuple[EventFile, range | None]]],
) -> list[Rereading]:
    """One for each plan, or none if nothing is to be left out. `readings` opens the plans' files again."""
    logs, detour = [file_log(recovery, plan.scan.name) for plan in plans], recovery.detour
    skipped = {stretch.log for stretch in detour.stretches if isinstance(stretch, Span)}
    bars = any(fate.gone for fate in detour.ahead)
    if FORMER_LEDGERS not in sources or not any(
        (plan.verdicts == NEW).any() and (bars or plan.scan.forgotten or log in skipped)
        for plan, log in zip(plans, logs, strict=True)
    ):
        return []
    seen = [np.zeros(len(plan.scan), bool) for plan in plans]
    for saved in sources[FORMER_LEDGERS]:
        ledger = Ledger(saved, saved["events"])
        for rows, former in zip(seen, ledger.plan(readings(), "skip"), strict=True):
            known = (former.verdicts != NEW) | ledger.has_read(former.scan)
            rows[: len(known)] |= known[: len(rows)]  # a log may have grown meanwhile
    return [
        Rereading(recovery, log, _unseen_lines(plan.scan.lines, rows))
        for plan, log, rows in zip(plans, logs, seen, strict=True)
    ]


def _unseen_lines(lines: np.ndarray, seen: np.ndarray) -> np.ndarray:
    last = lines[seen].max(initial=0)
    unseen = np.zeros(last + 2, bool)
    unseen[lines[~seen & (lines <= last)]] = unseen[-1] = True
    return unseen
