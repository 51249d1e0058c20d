"""JSON Lines: one event a line."""

from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from streampref.events.batch import REJECTED, Batch, objects
from streampref.events.codec import parse_each


def read_json_lines(blocks: Iterable[bytes], stamp: str | None) -> Iterator[Batch]:
    first_line = 1
    for block in blocks:
        texts = block.split(b"\n")[:-1]
        lines = np.arange(first_line, first_line + len(texts))
        first_line += len(texts)
        if not all(map(bytes.strip, texts)):
            filled = [bool(text.strip()) for text in texts]
            texts, lines = list(compress(texts, filled)), lines[filled]
        batch = Batch.of(parse_each(texts), lines)
        if stamp:
            readable = batch.kinds != REJECTED
            batch.stamps[readable] = objects(_field(compress(texts, readable.tolist()), stamp))
        yield batch


def _field(texts: Iterable[bytes], name: str) -> Iterator[Any]:
    holder = msgspec.defstruct("Stamped", [("value", Any, None)], rename={"value": name})
    decoder = msgspec.json.Decoder(holder)
    for text in texts:
        try:
            yield decoder.decode(text).value  # type: ignore[attr-defined]
        except (ValueError, RecursionError):
            yield None
