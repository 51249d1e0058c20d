"""A file as a fingerprint for each row.

A user enters a fingerprint only by a tag of eight bits, which one id in 256 shares, so that no id can be
read back from it. Saved states hold fingerprints: what goes into them may not change.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streampref.core.types import Id
from streampref.events.batch import CELL_SEPARATOR, INTERACTION, OTHER, PAIR, REJECTED, Batch, objects
from streampref.events.files import EventFile
from streampref.events.ledger.hashing import checksums, mix
from streampref.events.schema import Page
from streampref.events.tables.names import CONTEXT

ANSWER, ITEM, USER, FORGET, MERGE = (1 << bit for bit in range(5))
ANY_KIND = ANSWER | ITEM | USER | FORGET | MERGE
_KINDS = {"item": ITEM, "user": USER, "forget": FORGET, "merge": MERGE}
_ROWS_STUDIED = 100
_DIGITS_OF_A_TIME = 9
_NESTING = frozenset([dict, list])
_encode_lines = msgspec.json.Encoder(order="sorted").encode_lines


@dataclass
class Scan:
    """The events of one file. Lines that are not events are left out."""

    path: str
    stamp: int
    """Changes when the file is written, but not when it is renamed. It is 0 for a pipe."""
    prints: np.ndarray
    """Of each event, without its context or shown features: a column more would change those."""
    extras: np.ndarray
    """Of those features, and of the one other column that best tells the rows apart."""
    exact: np.ndarray
    """Of the users' whole ids, and of those features."""
    kinds: np.ndarray
    lines: np.ndarray
    form: int = 0
    """How the extras are spelled. It is odd if they only count the rows."""
    reading: int = 0
    """Of a table: a digest of how it is read."""
    identified: bool = False
    """Whether the extras are times or ids, of which each row has its own."""
    named: bool = False
    """Whether answers have users."""
    simple: bool = True
    """Whether all that format 1 took for answers are choices and ratings without weights, features, or
    ids that were floats."""
    open_ended: bool = False
    trailing: int = 0
    """The rejected lines after the last event."""
    forgotten: list[Id] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.prints)

    @property
    def name(self) -> str:
        return Path(self.path).name

    @cached_property
    def has_answers(self) -> bool:
        return bool((self.kinds == ANSWER).any())


def union(kinds: Any) -> int:
    return int(np.bitwise_or.reduce(np.asarray(kinds, np.uint8)))


def comparable(form: Any, other: Any) -> Any:
    """Whether equal rows have equal extras in files of these forms. Row numbers begin again in each file."""
    return (form >> 1 == other >> 1) & (form & other & 1 == 0)


def tags(users: Sequence[Any]) -> np.ndarray:
    return _tag(_hash_cells(list(users)))


def stamp_of(path: str) -> int:
    if not Path(path).is_file():
        return 0
    status = Path(path).stat()
    return 1 + zlib.crc32(f"{status.st_ino} {status.st_size} {status.st_mtime_ns}".encode())


def scan(file: EventFile) -> Scan:
    """Read the file to its end. Without `ReadOptions.extras`, only the prints are of use."""
    empty = np.zeros(0, np.uint32)
    result = Scan(file.name, stamp_of(file.name), empty, empty, empty, empty.astype(np.uint8), empty)
    parts = [(result.prints, result.extras, result.exact, result.kinds, result.lines)]
    column = None
    for whole in file.batches():
        readable = np.flatnonzero(whole.kinds != REJECTED)
        result.trailing = (
            len(whole) - 1 - int(readable[-1]) if len(readable) else result.trailing + len(whole)
        )
        batch = whole[readable]
        contexts, known_to_format_1 = batch.take_contexts(), ~unknown_to_format_1(batch)
        kinds, features, feature_names = _split_events(batch, result)
        answers = kinds == ANSWER
        elaborate = (batch.kinds == OTHER) | (batch.weights != 1) | (features != 0)
        result.simple = result.simple and not elaborate[answers & known_to_format_1].any()
        features[list(contexts)] ^= checksums(_texts(list(contexts.values())))
        feature_names |= {CONTEXT + name for name in set().union(*contexts.values())}
        cells = batch.extras[answers].tolist() if file.options.extras else [""] * answers.sum()
        if column is None and cells:
            column = _choose_column(cells[:_ROWS_STUDIED], feature_names, result)
        if CELL_SEPARATOR in "".join(cells):
            cells = [_cell(text, column or 0) for text in cells]
        extras = features.copy()
        extras[answers] ^= checksums(cells)
        users, seconds = _hash_cells(batch.users.tolist()), np.zeros(len(batch), np.uint32)
        twos = (batch.kinds == PAIR) | (kinds == MERGE)
        seconds[twos] = _hash_cells(batch.b[twos].tolist())
        met = batch.rows(INTERACTION)  # Inverted, or one with no kind would be a rating of 0
        seconds[met] = ~_hash_cells(batch.b[met].tolist())
        items = _hash_cells(batch.a.tolist()), np.where(kinds == MERGE, _tag(seconds), seconds)
        numbers = (batch.values + 0.0).view(np.uint64), batch.weights.view(np.uint64)
        prints, exact = mix(_tag(users), *items, *numbers), mix(users, seconds, features)
        result.named = result.named or bool(users[answers].any())
        parts.append((prints.astype(np.uint32), extras, exact.astype(np.uint32), kinds, batch.lines))
    result.prints, result.extras, result.exact, result.kinds, result.lines = map(
        np.concatenate, zip(*parts, strict=True)
    )
    result.simple &= not (file.reader and file.reader.table.float_ids)
    result.reading = zlib.crc32(ascii(file.reader.decisions()).encode()) if file.reader else 0
    result.open_ended = file.open_ended and not result.trailing
    return result


def unknown_to_format_1(batch: Batch) -> np.ndarray:
    """Which rows are interactions or pages."""
    mask, others = batch.kinds == INTERACTION, batch.rows(OTHER)
    mask[others] = [isinstance(event, Page) for event in batch.a[others].tolist()]
    return mask


def _tag(checksums: np.ndarray) -> np.ndarray:
    return mix(checksums).astype(np.uint8)


def _hash_cells(cells: list[Any]) -> np.ndarray:
    try:
        return checksums(cells)
    except TypeError:
        return checksums(["" if cell is None else str(cell) for cell in cells])


def _split_events(batch: Batch, result: Scan) -> tuple[np.ndarray, np.ndarray, set[str]]:
    """Each row's kind, the hash of the features that it shows, and the names of the first such features.

    What remains of an event replaces it in the batch, with its users in the columns `users` and `b`.
    """
    kinds, features = np.full(len(batch), ANSWER, np.uint8), np.zeros(len(batch), np.uint32)
    events, others = batch.a.tolist(), batch.b.tolist()
    rows = batch.rows(OTHER).tolist()
    shown: dict[int, list[dict[str, Any]]] = {}
    if dict in {*map(type, events), *map(type, others)}:
        for row in np.flatnonzero(batch.kinds != OTHER).tolist():
            own = shown[row] = []
            events[row], others[row] = _ids(events[row], own), _ids(others[row], own)
    elif not rows:
        return kinds, features, set()
    parts = msgspec.to_builtins([events[row] for row in rows])
    kinds[rows] = [_KINDS.get(fields["type"], ANSWER) for fields in parts]
    batch.users[rows] = objects([fields.pop("user", None) for fields in parts], len(rows))
    batch.weights[rows] = [fields.pop("weight", 1.0) for fields in parts]
    result.forgotten += batch.users[kinds == FORGET].tolist()
    for row, fields in zip(rows, parts, strict=True):
        fields.pop("timestamp", None)
        others[row] = fields.pop("old", None)
        if fields["type"] not in _KINDS and (own := _take_features(fields)):
            shown[row] = own
    batch.a, batch.b = objects(events, len(batch)), objects(others, len(batch))
    batch.a[rows] = objects(_texts(parts), len(rows))
    rows = [row for row in shown if shown[row]]
    features[rows] = checksums(_texts([shown[row] for row in rows]))
    return kinds, features, {name for item in shown[min(rows)] for name in item} if rows else set()


def _take_features(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """Leave each item of an answer as its id, and return those that had features."""
    if among := fields.get("among"):  # Sorting a table reorders the rows of each task too.
        among = fields["among"] = sorted(among, key=str if dict not in map(type, among) else _id_text)
        if fields.get("chosen") in among:
            fields["chosen"] = among.index(fields["chosen"])
    shown: list[dict[str, Any]] = []
    for name, value in fields.items():
        if type(value) is dict or (type(value) is list and not _NESTING.isdisjoint(map(type, value))):
            fields[name] = _ids(value, shown)
    return shown


def _id_text(item: Any) -> str:
    id_ = item.get("id") if type(item) is dict else item
    return repr(id_).removesuffix(".0") if type(id_) is float else str(id_)


def _ids(value: Any, shown: list[dict[str, Any]]) -> Any:
    """The value with each item as its id. Their features go to `shown`."""
    if type(value) is dict:
        shown.append(value)
        return value.get("id")
    return [_ids(part, shown) for part in value] if type(value) is list else value


def _texts(values: list[Any]) -> list[str]:
    """The same for 7, 7.0 and "7", and for any order of an object's fields."""
    text = _encode_lines(values).decode()
    for end in ",]}":
        text = text.replace(".0" + end, end)
    return text.replace('"', "").split("\n")[:-1]


def _cell(extras: str, column: int) -> str:
    return "".join(extras.split(CELL_SEPARATOR)[column : column + 1])


def _choose_column(texts: list[str], feature_names: set[str], result: Scan) -> int:
    """The column of extras most like a time or an id. Its form goes to `result`."""
    columns = [[_cell(text, at) for text in texts] for at in range(texts[0].count(CELL_SEPARATOR) + 1)]
    best = max(columns, key=lambda cells: (not _counts(cells), len(set(cells)) > 1, _digits(cells[0])))
    shape = re.sub(r"[^\W_]+", "0", best[0]) if _digits(best[0]) else ""
    result.form = zlib.crc32(_texts([[shape, *sorted(feature_names)]])[0].encode()) & 0xFFFE | _counts(best)
    enough = len(best) > 2 or _digits(best[0]) >= _DIGITS_OF_A_TIME
    result.identified = bool(shape) and enough and len(set(best)) >= 0.9 * len(best)
    return columns.index(best)


def _digits(cell: str) -> int:
    return sum(map(str.isdigit, cell))


def _counts(cells: list[str]) -> bool:
    """Whether the cells count from 0 or 1, as row numbers and the numbers of each user's tasks do."""
    if cells[0] not in ("0", "1") or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    return all(int(cell) <= int(before) + 1 for before, cell in pairwise(cells))
