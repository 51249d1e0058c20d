"""Excel and OpenDocument workbooks, through calamine, which holds one sheet in memory."""

import shlex
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from streampref.core.errors import SourceError
from streampref.events.options import ReadOptions
from streampref.events.tables.header import Header, Line
from streampref.events.tables.header_line import HEADER_LINES, find_header
from streampref.events.tables.names import near, plain, quoted
from streampref.events.tables.rows import Column, Rows, cell_text
from streampref.events.tables.table import Dialect

_CELLS_AT_ONCE = 1 << 17


class Workbook:
    """The one sheet that has the right columns, among those that `options.sheets` names if it names any."""

    dialect: Dialect = "typed"

    def __init__(self, stream: BinaryIO, options: ReadOptions) -> None:
        try:
            self._book = CalamineWorkbook.from_filelike(stream)
            self.sheet, self.header = self._choose(options)
        except CalamineError as error:
            raise SourceError(f"this is a zip archive or a damaged workbook: {error}") from None

    def _choose(self, options: ReadOptions) -> tuple[str, Header]:
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        named = [sheet.name for sheet in sheets if plain(sheet.name) in map(plain, options.sheets)]
        headers, errors = {}, []
        for name in named or [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]:
            lines = [Line(*row) for row in islice(self._rows(name), HEADER_LINES)]
            try:
                headers[name] = find_header(lines, options)
            except SourceError as error:
                errors.append((len(lines), f"sheet {name!r}: {error}"))
        best = [name for name in headers if _is_asked_for(headers[name], options)] or [*headers]
        if len(best) == 1:
            return best[0], headers[best[0]]
        for name in () if named else options.sheets:
            raise SourceError(f"--sheet: there is no sheet {name!r}; {near(name, self._book.sheet_names)}")
        if best:
            advice = f"--sheet {shlex.quote(best[0])}"
            raise SourceError(
                f"the sheets {quoted(best)} could each be read; to read the first, give {advice}"
            )
        raise SourceError(max(errors, default=(0, "the workbook has no sheet"))[1])

    def _rows(self, name: str) -> Iterator[tuple[int, list[str]]]:
        sheet: Any = self._book.get_sheet_by_name(name, load_merged_cells=False)
        for line, cells in enumerate(sheet.iter_rows(preserve_errors=True), 1):
            yield line, [cell.value if isinstance(cell, CellError) else cell_text(cell) for cell in cells]

    def blocks(self, positions: list[int]) -> Iterator[Rows]:
        rows = islice(self._rows(self.sheet), self.header.line.number, None)
        while block := list(islice(rows, 1 + _CELLS_AT_ONCE // len(self.header.titles))):
            columns = {at: Column.of_texts(cells[at] for _, cells in block) for at in positions}
            yield Rows(columns, np.array([line for line, _ in block]))


def _is_asked_for(header: Header, options: ReadOptions) -> bool:
    """Any sheet could be features, with its first column as the id."""
    if options.describes:
        return options.describes in header.keys[header.roles[options.describes]]
    return header.layout not in ("item", "user")
