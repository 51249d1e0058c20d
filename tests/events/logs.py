"""Logs whose rows are numbered, and a ledger that tells which of those numbers it would learn."""

import gzip
import itertools
import os
import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from streampref.events.files import EventFile, ReadOptions
from streampref.events.ledger import NEW, Ledger
from streampref.snapshot import container

STYLES = ("named", "named with times", "anonymous", "anonymous with times")
_writings = itertools.count(1)


@dataclass(frozen=True)
class Row:
    number: int
    user: str
    item: str
    value: str


class Log:
    """Ratings by 200 users of 500 items, or anonymous votes among three items."""

    def __init__(self, style, seed=0):
        self.named, self.timed = "named" in style, "times" in style
        self.random, self._numbers = random.Random(seed), itertools.count()

    def rows(self, count):
        return [self._row(next(self._numbers)) for _ in range(count)]

    def _row(self, number):
        draw = self.random.randrange
        if self.named:
            return Row(number, f"u{draw(200)}", f"i{draw(500)}", str(draw(1, 6)))
        return Row(number, "", *self.random.sample("xyz", 2))

    def corrected(self, row):
        if self.named:
            return replace(row, value=str(int(row.value) % 5 + 1))
        return replace(row, item=row.value, value=row.item)

    def text(self, rows, separator=",", iso=False, index=False):
        lines = [["user", "item", "rating"] if self.named else ["winner", "loser"]]
        lines += [[row.user, row.item, row.value][not self.named :] for row in rows]
        if self.timed:
            times = [1_700_000_000 + 7 * row.number for row in rows]
            cells = [datetime.fromtimestamp(time, UTC).isoformat() if iso else str(time) for time in times]
            lines = [[*line, cell] for line, cell in zip(lines, ["when", *cells], strict=True)]
        if index:
            lines = [[str(at) if at >= 0 else "", *line] for at, line in enumerate(lines, -1)]
        return "".join(separator.join(line) + "\n" for line in lines)


def write(path, text):
    """With a time of writing of its own, as on another day."""
    Path(path).write_bytes(gzip.compress(text.encode()) if str(path).endswith(".gz") else text.encode())
    os.utime(path, (day := 86_400 * next(_writings), day))


class State:
    """A ledger that is saved and loaded between runs."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "ledger"
        container.write({"files": None}, self.path)

    def read(self, text, name="log.csv", doubtful=None, new=None, batches=None, events=False):
        """The lines that are new, or their `events`. With `batches`, the run stops after so many."""
        if text is not None:
            write(self.folder / name, text)
        ledger, lines = Ledger(container.read(self.path)["files"], 0), []
        with EventFile(self.folder / name, ReadOptions(extras=True)) as file:
            (plan,) = ledger.plan([(file, new)], doubtful)
            for batch, verdicts in itertools.islice(plan.sift(file.batches()), batches):
                fresh = batch[verdicts == NEW]
                lines += fresh[~fresh.rejected()].entries() if events else fresh.lines.tolist()
        ledger.enter(plan)
        container.write({"files": ledger.to_state(0)}, self.path)
        return lines

    def learn(self, log, rows, name="log.csv", doubtful=None, **spelling):
        """The rows that are new."""
        return [rows[line - 2] for line in self.read(log.text(rows, **spelling), name, doubtful)]
