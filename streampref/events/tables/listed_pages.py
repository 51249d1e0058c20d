"""Tables in which each row is a page, with lists under `shown` and `clicked`."""

from typing import Any

import msgspec
import numpy as np

from streampref.core.errors import SourceError
from streampref.events.batch import OTHER, Batch
from streampref.events.schema import Page
from streampref.events.tables.reader import Reader, fill_answers, reject_where
from streampref.events.tables.rows import LIST, Rows, cell_text

_FLAGS = {"0": False, "1": True, "False": False, "True": True}
_decode_texts = msgspec.json.Decoder(list[str]).decode
_decode = msgspec.json.Decoder(list[str | int | float | bool | None]).decode


class ListedPages(Reader):
    """`clicked` holds the ids that were clicked, or one of them, or a flag for each item that was shown."""

    layout = "pages as lists"

    def study(self) -> None:
        self.require_named_user()
        self.table.holds_ids(self.roles["clicked"])
        listed, self._flagged = False, True
        for rows in self.table.blocks([self.roles["shown"], self.roles["clicked"]]):
            shown, clicked = rows[self.roles["shown"]], rows[self.roles["clicked"]]
            listed = listed or any(_ids_in(text) for text in shown.texts if text.startswith((LIST, "[")))
            pairs = ((_ids_in(shown[row]), _ids_in(clicked[row])) for row in range(len(rows)))
            self._flagged = self._flagged and all(_are_flags(*pair) for pair in pairs if all(pair))
        if self.table.size and not listed:
            raise SourceError(
                f"{self.header.titles[self.roles['shown']]!r} must hold each page's ids as a list, which in "
                'text is JSON such as ["tuna", "eel"]; or give each item a row, under page,item,clicked'
            )

    def decisions(self) -> list[object]:
        return [*super().decisions(), self._flagged]

    def read(self, rows: Rows) -> Batch:
        batch, lists = self.start(OTHER, rows, ["shown"]), []
        for role in ("shown", "clicked"):
            column = rows[self.roles[role]]
            ids = list(map(_ids_in, column.texts))
            bad = np.array([one is None for one in ids], bool)[column.codes]
            reject_where(batch, bad, f"{role} is not a list of ids, or has an empty one")
            lists.append([list(one or ()) for one in column.spread(ids).tolist()])
        if self._flagged:
            lists[1] = [
                [item for item, flag in zip(shown, flags, strict=False) if _FLAGS[flag]] if shown else []
                for shown, flags in zip(*lists, strict=True)
            ]
        return fill_answers(batch, [Page(shown=one, clicked=own) for one, own in zip(*lists, strict=True)])


def _ids_in(cell: str) -> list[str] | None:
    """As the cells of a column of ids would be. A lone value is one id."""
    if not cell.startswith((LIST, "[")):
        return [cell] * bool(cell)
    try:
        ids = list(map(str.strip, _decode_texts(cell.removeprefix(LIST))))
    except msgspec.DecodeError:
        try:
            ids = list(map(cell_text, _decode(cell.removeprefix(LIST))))
        except msgspec.DecodeError:
            return None
    return ids if all(ids) else None


def _are_flags(shown: Any, clicked: Any) -> bool:
    return len(shown) == len(clicked) and _FLAGS.keys() >= {*clicked}
