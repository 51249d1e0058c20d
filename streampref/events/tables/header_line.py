"""Which of a table's first lines is its header."""

from collections import Counter
from collections.abc import Sequence

from streampref.core.errors import SourceError
from streampref.events.options import ReadOptions
from streampref.events.tables.clicks import FLAGS, NO_ANSWER
from streampref.events.tables.header import (
    INTERACTIONS,
    LAYOUTS,
    ROLES,
    Header,
    Line,
    assign,
    find_roles,
    fit_answers,
    no_header,
    perhaps_answers,
    unassigned,
)
from streampref.events.tables.names import GUESSES, is_index

HEADER_LINES = 100
_ALSO_FEATURES = {"available", "weight", "id", "kind", "page", "position", "shown", *FLAGS}


def find_header(lines: Sequence[Line], options: ReadOptions) -> Header:
    """Raises `SourceError` if there is none."""
    lines = [line for line in lines if any(map(str.strip, line.cells))]
    if any(len(line.cells) > 1 for line in lines):
        lines = [line for line in lines if len(line.cells) > 1]
    full = _full_lines(lines)
    header = (
        _named(lines, full, options)
        or _named_interactions(lines, full, options)
        or _given(lines, options)
        or _id_and_features(full, options)
    )
    if header is None:
        raise no_header((full or lines or [Line(0, [])])[0], options)
    if header.layout == "interactions" and not options.interactions:
        names, keys = header.names, header.keys
        unknown = [at for at in header.unclaimed() if not NO_ANSWER.fullmatch(keys[at])]
        if unknown := [at for at in unknown if not is_index(names[at], at)]:
            raise perhaps_answers(header, unknown, options)
    return header


def _full_lines(lines: Sequence[Line]) -> list[Line]:
    """Those that are split and filled like most others, so without titles."""
    shapes = Counter((line.delimiter, len(line.cells)) for line in lines).most_common(1)
    alike = [line for line in lines if (line.delimiter, len(line.cells)) == shapes[0][0]]
    filled = [1 + sum(map(bool, line.cells[1:])) for line in alike]
    usual = max(2, max(filled, key=filled.count, default=0))
    first = next((at for at, count in enumerate(filled) if count >= usual), len(alike))
    return [line for line, count in zip(alike[first:], filled[first:], strict=True) if count > 1]


def _named(lines: Sequence[Line], full: list[Line], options: ReadOptions) -> Header | None:
    """The first line that holds our columns."""
    for line in lines:
        # Further down, a lone "best", "user" or "ID" is only a label.
        on_top = bool(full) and line == full[0]
        if not options.describes:
            header = fit_answers(line, options, LAYOUTS if on_top else LAYOUTS[:-1])
        elif (header := _features(line, options)) and header.roles[header.layout] and not on_top:
            header = None
        if header:
            return header
    return None


def _named_interactions(lines: Sequence[Line], full: list[Line], options: ReadOptions) -> Header | None:
    """Below the top, "visitor" and "video" are only labels."""
    for line in () if options.describes else lines:
        header = _interactions(line, options)
        if header and (full[:1] == [line] or len(find_roles(header, ("user", "item"))) == 2 or header.said):
            return header
    return None


def _interactions(line: Line, options: ReadOptions) -> Header | None:
    """With no user, the rows could describe items."""
    header = fit_answers(line, options, [INTERACTIONS])
    return header if header and ("user" in header.roles or options.interactions) else None


def _given(lines: Sequence[Line], options: ReadOptions) -> Header | None:
    """The option `columns`, which names either answers or features."""
    cells = list(options.columns)
    fitting = Counter(line.delimiter for line in lines if len(line.cells) == len(cells)).most_common(1)
    line = Line(0, cells, fitting[0][0] if fitting else "")
    header = fit_answers(line, options, LAYOUTS)
    if options.describes:
        header = None if header else _features(line, options)
    else:
        header = header or _interactions(line, options)
    if header and not fitting:
        widest = max((len(line.cells) for line in lines), default=0)
        raise SourceError(f"--columns names {len(cells)} columns, but the rows have {widest}")
    return header


def _id_and_features(full: list[Line], options: ReadOptions) -> Header | None:
    """Unless the table is said to hold features, it must begin with `item` or `user`, each in one row."""
    if not full or full[0].cells[0].strip().isdigit():
        return None
    header = unassigned(full[0], options)
    if options.describes:
        return assign(header, options.describes, {options.describes: 0})
    roles = find_roles(header, ROLES - _ALSO_FEATURES)
    kind = next((role for role, at in roles.items() if not at), None)
    if kind == "user" and fit_answers(full[0], options, LAYOUTS, GUESSES):  # one answer from each
        return None
    if kind in ("item", "user") and len(roles) == 1 and len({line.cells[0] for line in full}) == len(full):
        return assign(header, kind, roles)
    return None


def _features(line: Line, options: ReadOptions) -> Header | None:
    header, kind = unassigned(line, options), str(options.describes)
    if find_roles(header, ["user"]) and fit_answers(line, options, LAYOUTS[:-1]):
        raise SourceError(f"this is not a table of {kind}s: it has the columns of choices or ratings")
    ids = sorted(find_roles(header, [kind, "id"]).values(), key=lambda at: at not in header.said)
    return assign(header, kind, {kind: ids[0]}) if ids else None
