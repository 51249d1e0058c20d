"""The files of one command. All are judged before any is used, so that a refusal comes before the work."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from streampref.core.errors import OptionError
from streampref.events.files import EventFile
from streampref.events.matching import Matches
from streampref.events.options import ReadOptions

_MOST_KEPT_OPEN = 32
"""A table that stays open is not parsed again, but a process may open only so many files."""

log = logging.getLogger(__name__)


class Inputs:
    """Studies each file and says how it is read. Raises `OptionError` for a name that matches nothing.

    `features` gives, by flag, names that some file must have as features.
    """

    def __init__(
        self, files: Sequence[tuple[str, ReadOptions]], features: Mapping[str, Iterable[str]]
    ) -> None:
        if [path for path, _ in files].count("-") > 1:
            raise OptionError("standard input can be read only once")
        self._kept: list[tuple[tuple[str, ReadOptions], EventFile]] = []
        self._last_account: list[str] = []
        self.layouts: dict[str, str] = {}
        """Of each table, by its path."""
        matches = Matches(files[0][1], features)
        with ExitStack() as opened:
            for path, options in files:
                # The ledger, which is what asks for extras, reads a file twice.
                file = opened.enter_context(
                    EventFile(path, options, options.extras or matches.lacks_features)
                )
                self._study(file, matches)
                if file.reader:
                    self.layouts[path] = file.reader.header.layout
                if len(self._kept) < _MOST_KEPT_OPEN or path == "-" or not Path(path).is_file():
                    self._kept.append(((path, options), file))
                else:
                    file.close()
            matches.require_all()
            self._opened = opened.pop_all()

    def _study(self, file: EventFile, matches: Matches) -> None:
        file.study()
        matches.add(file.reader, file.sheet)
        if file.reader is None and matches.lacks_features:
            for batch in file.batches():
                matches.add_events(batch)
                if not matches.lacks_features:
                    break
        account = file.reader.account() if file.reader else []
        if account and account != self._last_account:
            log.info(
                "%s%s: %s", file.name, f", sheet {file.sheet!r}" if file.sheet else "", "\n  ".join(account)
            )
            self._last_account = account

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    @contextmanager
    def open(self, path: str, options: ReadOptions) -> Iterator[EventFile]:
        """The file as it was studied. Only a pipe of typed events cannot be read a second time."""
        if kept := [file for key, file in self._kept if key == (path, options)]:
            yield kept[0]
        else:
            with EventFile(path, options) as file:
                yield file
