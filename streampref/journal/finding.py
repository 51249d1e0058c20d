"""One user's events in the journal."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Any

from streampref.core.types import Id
from streampref.journal import database
from streampref.journal.tidying import erasures


def events_of(folder: Path, user: Id) -> list[dict[str, Any]]:
    """What a forget would erase, as it was posted, but for what an earlier one is about to erase."""
    found = []
    with database.opened(folder) as db:
        if db is None:
            return []
        forgotten = erasures(db, database.span_of(db))
        for id_, places in sorted(erasures(db, range(0), [user]).items()):
            for first, time, body in db.execute("SELECT first, time, body FROM requests WHERE id = ?", [id_]):
                texts = database.texts_in(body)
                found += [
                    {
                        "offset": first + place,
                        "received": time,
                        "event": _decode(texts[place].decode(errors="replace")),
                    }
                    for place in sorted(set(places).difference(forgotten.get(id_, ())))
                ]
    return found


def _number(kind: type, text: str) -> Any:
    return kind(text) if math.isfinite(float(text)) else text


# A field that no event has was never decoded, and may hold any bytes or a number of any size.
_decode = json.JSONDecoder(parse_float=partial(_number, float), parse_int=partial(_number, int)).decode
