"""Reports one file's rejected lines, and fails a file that has little else."""

import logging

from streampref.core.errors import EventError, SourceError

MOST_REPORTED = 100
MOST_REJECTED_SHARE = 0.9

log = logging.getLogger(__name__)


class Rejections:
    def __init__(self, name: str) -> None:
        self.name = "standard input" if name == "-" else name
        self.accepted = 0
        self.rejected = 0
        self._first = ""

    @property
    def nearly_all(self) -> bool:
        return self.rejected > MOST_REJECTED_SHARE * (self.accepted + self.rejected)

    def accept(self, n: int = 1) -> None:
        self.accepted += n

    def reject(self, line: int, error: EventError) -> None:
        self.rejected += 1
        self._first = self._first or f"line {line}: {error}"
        if self.rejected <= MOST_REPORTED:
            log.warning("%s, line %d: %s", self.name, line, error)

    def finish(self) -> None:
        """Raise `SourceError` if the file was empty or nearly all rejected."""
        total = self.accepted + self.rejected
        if not total:
            raise SourceError(f"{self.name} holds no events")
        if self.nearly_all:
            raise SourceError(
                f"{self.name}: {self.rejected:,} of {total:,} rows were rejected, so the file is probably "
                f"not laid out as expected. The first was {self._first}"
            )
        if self.rejected > MOST_REPORTED:
            log.warning("%s: %s more lines were rejected", self.name, f"{self.rejected - MOST_REPORTED:,}")
