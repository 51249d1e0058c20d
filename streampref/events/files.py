"""Events from a file, whose format is told by its content."""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

from streampref.core.errors import EventError, SourceError
from streampref.core.limits import MAX_EVENT_BYTES
from streampref.events.batch import Batch
from streampref.events.codec import TYPES
from streampref.events.formats.objects import Objects, as_object, one_a_line
from streampref.events.jsonl import read_json_lines
from streampref.events.matching import Matches
from streampref.events.options import ReadOptions
from streampref.events.rejections import Rejections
from streampref.events.schema import Event
from streampref.events.tables.choose import choose_reader
from streampref.events.tables.header_line import HEADER_LINES
from streampref.events.tables.reader import Reader
from streampref.events.tables.table import Source, Spool
from streampref.events.text import decoded, line_blocks, wrong_encoding

__all__ = ["EventFile", "ReadOptions", "read_events"]

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_DOCUMENT = re.compile(r"\s*(?:(\[)\s*[{\]]|\{ *\n)")
_SPOOLED_IN_MEMORY = 1 << 21


class EventFile:
    """An open file of events: a table in any format, or JSON Lines, perhaps gzipped. `-` is standard input.

    With `rereadable`, a pipe is first copied to a temporary file, so that `batches` can be called again.
    Each call gives the same rows in the same order.

    Once `batches` has been read to its end, `open_ended` says whether a writer may still add to the last
    of those rows: the last line has no line end, or an answer takes several lines, as a task does.
    """

    def __init__(
        self, path: str | os.PathLike[str], options: ReadOptions | None = None, rereadable: bool = False
    ) -> None:
        self.name = "standard input" if path == "-" else os.fspath(path)
        self.options = options or ReadOptions()
        self.open_ended = False
        self.reader: Reader | None = None
        """Of a table, once it is studied."""
        self.sheet: str | None = None
        self._studied = False
        self._unread: Iterator[bytes] | None = None
        self._resources = ExitStack()
        if path == "-" and sys.stdin is None:
            raise SourceError("standard input is closed")
        self._stream: Any = sys.stdin.buffer if path == "-" else self._own(Path(path).open("rb"))  # noqa: SIM115
        if not self._stream.seekable() and (rereadable or self._magic().startswith((_PARQUET, *_WORKBOOKS))):
            pipe, self._stream = self._stream, self._own(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(pipe, self._stream)
        self.size: int | None = self._stream.seek(0, io.SEEK_END) if self._stream.seekable() else None

    def _own(self, stream: Any) -> Any:
        return self._resources.enter_context(stream)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @property
    def position(self) -> int:
        """How many of the file's `size` bytes have been read."""
        if self.reader:
            return round(self.reader.table.spool.share_read * (self.size or 0))
        return self._stream.tell() if self.size else 0

    @property
    def rereadable(self) -> bool:
        """Once studied, whether `batches` can be called more than once."""
        return self.reader is not None or self.size is not None

    def study(self) -> None:
        """Judge a table by its whole columns. Raises `SourceError` if it is not clear how to read it."""
        if not self._studied:
            with self._naming_faults():
                if source := self._source():
                    self.reader = choose_reader(source, self.options, self._spool())
                    self.open_ended |= self.reader.open_ended
            self._studied = True

    def batches(self, options: ReadOptions | None = None) -> Iterator[Batch]:
        """The events and rejections from the file's start. Typed events may be read with other options."""
        self.study()
        with self._naming_faults():
            if self.reader:
                yield from filter(len, self.reader.batches())
            else:
                blocks, self._unread = self._unread or self._blocks(), None
                yield from filter(len, read_json_lines(blocks, options or self.options))

    def _spool(self) -> Spool:
        return Spool(self._own(tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY)))

    def _magic(self) -> bytes:
        """The first bytes. The stream is left at its start."""
        if not self._stream.seekable():
            return self._stream.peek(4)
        self._stream.seek(0)
        magic = self._stream.read(4)
        self._stream.seek(0)
        return magic

    def _source(self) -> Source | None:
        """The table, unless the file holds typed events. A format's library is imported if needed."""
        magic = self._magic()
        if magic.startswith(_WORKBOOKS):
            from streampref.events.formats.workbook import Workbook

            book = Workbook(self._stream, self.options)
            self.sheet = book.sheet
            return book
        if magic.startswith(_PARQUET):
            from streampref.events.formats.parquet import Parquet

            return Parquet(self._stream, self.options)
        blocks, head, lines = self._blocks(), b"", []
        for block in blocks:
            head += block
            lines = list(filter(None, map(bytes.strip, head.split(b"\n", HEADER_LINES)[:-1])))
            if (typed := any(map(_is_event, lines))) or head.count(b"\n") >= HEADER_LINES:
                break
        if not lines or typed:
            self._unread = chain([head], blocks)
            return None
        if b"\0" in lines[0][:2] or lines[0].startswith((b"\xff\xfe", b"\xfe\xff")):
            raise wrong_encoding(self.options.encoding)
        if lines[0].startswith(b'{"') or 2 * sum(line.startswith(b"{") for line in lines) >= len(lines):
            return Objects(chain([head], blocks), self.options, self._spool())
        from streampref.events.formats.delimited import Delimited

        return Delimited(head, blocks, self.options)

    def _blocks(self) -> Iterator[bytes]:
        """The text from its start, in whole lines. A JSON document has an object on each."""
        packed = self._magic().startswith(_GZIP)
        read = gzip.GzipFile(fileobj=self._stream).read if packed else self._stream.read1
        chunks, start, self.open_ended = decoded(read, self.options.encoding), "", False
        for chunk in chunks:
            start += chunk
            if len(start.replace("[", "").strip()) > 1 or len(start) > MAX_EVENT_BYTES:
                break
        document, chunks = _JSON_DOCUMENT.match(start), chain([start], chunks)
        for block in line_blocks(one_a_line(chunks, bool(document[1])) if document else chunks):
            self.open_ended = not block.endswith(b"\n") and bool(block.strip())
            yield block if block.endswith(b"\n") else block + b"\n"

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            raise SourceError(f"{self.name}: {error}") from None
        except (EOFError, OSError, zlib.error) as error:
            if getattr(error, "errno", None):  # the system's own, such as a full disk
                raise
            raise SourceError(f"{self.name}: the file is damaged or cut short: {error}") from None


def _is_event(line: bytes) -> bool:
    """A table may have a `type` column too, with other values."""
    return b"{" in line and str((as_object(line) or {}).get("type")).strip().lower() in TYPES


def read_events(
    path: str | os.PathLike[str], options: ReadOptions | None = None
) -> Iterator[tuple[int, Event | EventError]]:
    """Each event of a file with its line. A line that is not an event gives its error.

    Raises `SourceError` as `replay` would: at the start if the file's meaning is not clear, and at the end
    if its rejections were not rare.
    """
    options = options or ReadOptions()
    with EventFile(path, replace(options, stamp=options.stamp or "timestamp")) as file:
        file.study()
        matches, rejections = Matches(options), Rejections(file.name, options.max_rejected, quiet=True)
        matches.add(file.reader, file.sheet)
        if file.reader or not matches.lacks_features:
            matches.require_all()
        for batch in file.batches():
            if matches.lacks_features:
                matches.add_events(batch)
            rejections.count(batch)
            yield from zip(batch.lines.tolist(), batch.entries(), strict=True)
        matches.require_all()
        rejections.require_rare()
