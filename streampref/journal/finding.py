"""One user's events in the journal."""

import json
import math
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
                        "event": json.loads(texts[place], parse_float=_finite),
                    }
                    for place in sorted(set(places).difference(forgotten.get(id_, ())))
                ]
    return found


def _finite(text: str) -> float | str:
    return number if math.isfinite(number := float(text)) else text
