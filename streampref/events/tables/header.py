"""Which of a table's first lines is its header, and which of our layouts that describes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from streampref.core.errors import SourceError
from streampref.events.options import ReadOptions
from streampref.events.tables.clicks import CLICK_NAMES, FLAGS, NO_ANSWER
from streampref.events.tables.names import (
    CONTEXT,
    GUESSES,
    NAMES,
    SURVEY_NAMES,
    is_index,
    near,
    option,
    plain,
    quoted,
)

Names = dict[str, str]
HEADER_LINES = 100
_TASKS = ("user", "task", "item", "id", "worst", "available", "weight")
# In order of precedence, each with the columns that it needs and those that it also uses.
_LAYOUTS = (
    ("votes", ("a", "b", "choice"), ("user", "weight", "winnermodelb", "winnertie")),
    ("winners", ("winner", "loser"), ("user", "weight")),
    ("tasks", ("task", "chosen"), _TASKS),
    ("pages", ("page", "item", "clicked"), ("user", "position", "weight")),
    ("pages", ("position", "item", "clicked"), ("user", "weight")),
    ("ratings", ("item", "rating"), ("user", "weight")),
    ("rankings", ("rank", "item"), ("user", "task", "id", "weight")),
    ("tasks", ("chosen",), _TASKS),
)
# It fits any table of ratings too, so it is tried last, and must account for every column.
_INTERACTIONS = ("interactions", ("item",), ("user", "kind", "weight", *FLAGS))
ROLES = {role for _, needed, optional in (*_LAYOUTS, _INTERACTIONS) for role in (*needed, *optional)}
_ALSO_FEATURES = {"available", "weight", "id", "kind", "page", "position", *FLAGS}


class Line(NamedTuple):
    """One way to split one of the first lines."""

    number: int
    cells: list[str]
    delimiter: str = ""


@dataclass
class Header:
    """The table's own `titles`, their `names` after `--columns`, and the position of each role.

    `keys` are the names made `plain`. `said` holds the positions that the user named, and `line` is
    numbered 0 if they gave the whole header. `context` has the position of each feature of the occasion.
    """

    line: Line
    titles: list[str]
    names: list[str]
    keys: list[str]
    said: set[int]
    stamp: int | None = None
    category: int | None = None
    layout: str = ""
    roles: dict[str, int] = field(default_factory=dict)
    context: dict[str, int] = field(default_factory=dict)

    def position_of(self, name: str | None) -> int | None:
        """Of the column that an option names, by its title or its new name."""
        keys = [plain(name), CONTEXT + plain(name)] if name and plain(name) else []
        columns = list(enumerate(zip(self.keys, map(plain, self.titles), strict=True)))
        return next((at for key in keys for at, names in columns if key in names), None)

    def unclaimed(self) -> list[int]:
        """The columns that have no role, that no option reads, and that the user has not dropped."""
        taken = {*self.roles.values(), *self.context.values(), self.stamp, self.category}
        return [at for at, name in enumerate(self.names) if at not in taken and name != "_"]

    def untitled(self) -> list[int]:
        """Those of them that have no name and come too late to be a data frame's index."""
        first = min(self.roles.values())
        return [at for at in self.unclaimed() if at > first and is_index(self.names[at], at)]

    def others(self) -> dict[str, int]:
        """The columns that could be features, by name."""
        taken = {*self.roles.values(), *self.context.values(), self.stamp}
        displaced = {"timestamp", *self.roles, *(f"{role}id" for role in self.roles)} - {"weight"}
        found: dict[str, int] = {}
        for at, name in enumerate(self.names):
            if at not in taken and self.keys[at] not in displaced and not is_index(name, at):
                if name in found:
                    raise _twice(found[name], at, name)
                found[name] = at
        return found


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
            header = _answers(line, options, _LAYOUTS if on_top else _LAYOUTS[:-1])
        elif (header := _features(line, options)) and header.roles[header.layout] and not on_top:
            header = None
        if header:
            return header
    return None


def _named_interactions(lines: Sequence[Line], full: list[Line], options: ReadOptions) -> Header | None:
    """Below the top, "visitor" and "video" are only labels."""
    for line in () if options.describes else lines:
        header = _interactions(line, options)
        if header and (full[:1] == [line] or len(_find(header, ("user", "item"))) == 2 or header.said):
            return header
    return None


def _interactions(line: Line, options: ReadOptions) -> Header | None:
    """With no user, the rows could describe items."""
    header = _answers(line, options, [_INTERACTIONS])
    return header if header and ("user" in header.roles or options.interactions) else None


def _given(lines: Sequence[Line], options: ReadOptions) -> Header | None:
    """The option `columns`, which names either answers or features."""
    cells = list(options.columns)
    fitting = Counter(line.delimiter for line in lines if len(line.cells) == len(cells)).most_common(1)
    line = Line(0, cells, fitting[0][0] if fitting else "")
    header = _answers(line, options, _LAYOUTS)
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
    header = _unassigned(full[0], options)
    if options.describes:
        return _assign(header, options.describes, {options.describes: 0})
    roles = _find(header, ROLES - _ALSO_FEATURES)
    kind = next((role for role, at in roles.items() if not at), None)
    if kind == "user" and _answers(full[0], options, _LAYOUTS, GUESSES):  # one answer from each
        return None
    if kind in ("item", "user") and len(roles) == 1 and len({line.cells[0] for line in full}) == len(full):
        return _assign(header, kind, roles)
    return None


def _answers(line: Line, options: ReadOptions, layouts: Sequence[tuple], *loose: Names) -> Header | None:
    """Of the layouts that fit, the first that uses most of what the user said."""
    header, fitting = _unassigned(line, options), []
    for layout, needed, optional in layouts:
        more = (*_own_names(layout), *loose)
        if len(_find(header, needed, *more)) == len(needed):
            fitting.append((layout, _find(header, (*needed, *optional), *more)))
    best = max(fitting, key=lambda fit: len(header.said & {*fit[1].values()}), default=None)
    if best:
        header.context = _context(header, options)
    return _assign(header, *best) if best else None


def _own_names(layout: str) -> list[Names]:
    if layout in ("pages", "interactions"):
        return [CLICK_NAMES]
    return [SURVEY_NAMES] if layout in ("tasks", "rankings") else []


def _context(header: Header, options: ReadOptions) -> dict[str, int]:
    """A column that the option names takes the option's spelling."""
    names = {at: name for at, name in enumerate(header.names) if name.lower().startswith(CONTEXT)}
    names |= {at: name for name in options.context if (at := header.position_of(name)) is not None}
    found: dict[str, int] = {}
    for at, name in sorted(names.items()):
        bare = name[len(CONTEXT) :].strip() if name.lower().startswith(CONTEXT) else name
        if bare and found.setdefault(bare, at) != at:
            raise _twice(found[bare], at, CONTEXT + bare)
    return found


def _features(line: Line, options: ReadOptions) -> Header | None:
    header, kind = _unassigned(line, options), str(options.describes)
    if _find(header, ["user"]) and _answers(line, options, _LAYOUTS[:-1]):
        raise SourceError(f"this is not a table of {kind}s: it has the columns of choices or ratings")
    ids = sorted(_find(header, [kind, "id"]).values(), key=lambda at: at not in header.said)
    return _assign(header, kind, {kind: ids[0]}) if ids else None


def _unassigned(line: Line, options: ReadOptions) -> Header:
    titles = [cell.strip() or ("" if at else "index") for at, cell in enumerate(line.cells)]
    renames, keys = {plain(theirs): ours for theirs, ours in options.renames.items()}, [*map(plain, titles)]
    names = [renames.get(key, title) for key, title in zip(keys, titles, strict=True)]
    said = {at for at, key in enumerate(keys) if key in renames}
    header = Header(line, titles, names, list(map(plain, names)), said)
    header.stamp, header.category = header.position_of(options.stamp), header.position_of(options.by)
    return header


def _find(header: Header, roles: Iterable[str], *more: Names) -> dict[str, int]:
    """A column that the user named displaces one that already had that name."""
    found: dict[str, int] = {}
    for role in roles:
        known = " ".join([NAMES.get(role, role), *(names.get(role, "") for names in more)]).split()
        if places := [at for at, key in enumerate(header.keys) if key in known and at not in found.values()]:
            found[role] = min(places, key=lambda at: (at not in header.said, known.index(header.keys[at])))
    return found


def _assign(header: Header, layout: str, roles: dict[str, int]) -> Header:
    header.layout, header.roles, keys = layout, roles, header.keys
    if layout == "item" and (flags := {"available", "avail"}.intersection(keys)):
        roles["available"] = keys.index(max(flags))
    for at, other in product(roles.values(), range(len(keys))):
        if other > at and keys[other] == keys[at] and (at in header.said) == (other in header.said):
            raise _twice(at, other, header.names[at])
    return header


def _twice(first: int, second: int, name: str) -> SourceError:
    return SourceError(f"columns {first + 1} and {second + 1} are both {name!r}; rename or remove one")


def no_header(line: Line, options: ReadOptions) -> SourceError:
    first_row = f"the first row has {quoted(line.cells)}"
    if kind := options.describes:
        return SourceError(
            f"a table of {kind}s needs a header that names an id and then features; {first_row}. "
            f"Add one, or give it as --columns {kind},NAME,NAME"
        )
    for theirs in options.renames:
        if plain(theirs) not in map(plain, line.cells):
            return SourceError(f"--columns: there is no column {theirs!r}; {near(theirs, line.cells)}")
    problem = f"no header names the columns that are needed; {first_row}"
    if options.columns:
        problem = f"--columns {','.join(options.columns)} does not name the columns of a known layout"
    elif advice := _guess(line, options, [*_LAYOUTS, ("interactions", ("user", "item"), ())]):
        return SourceError(f"{problem}. {advice}")
    return SourceError(
        f"{problem}. Tables have the columns user,a,b,choice or winner,loser or user,item,rating or "
        "user,task,item,chosen or user,rank,item or user,page,position,item,clicked or user,item. Name those "
        "of a file without a header with --columns user,item,rating, or rename some with --columns rating=stars"
    )


def perhaps_answers(header: Header, unknown: list[int], options: ReadOptions) -> SourceError:
    """For a table that would be interactions, but for these columns."""
    titles = [header.titles[at] for at in unknown if header.titles[at]]
    found = quoted(titles) or f"column {unknown[0] + 1}, which has no title,"
    advice = "If it is the rating, name it so"
    if header.line.number and titles:
        rating = {"rating": header.keys[unknown[0]]}
        advice = _guess(header.line, options, _LAYOUTS) or _guess(header.line, options, _LAYOUTS, rating)
    return SourceError(
        f"no header names an answer, but {found} could hold one. If the rows are only views, clicks or "
        f"purchases, say so with --interactions; --context names the columns that describe the occasion. {advice}"
    )


def _guess(line: Line, options: ReadOptions, layouts: Sequence[tuple], *more: Names) -> str:
    """The option that would make a layout of this header, if there is a likely one."""
    if (header := _answers(line, options, layouts, GUESSES, CLICK_NAMES | {"weight": ""}, *more)) is None:
        return ""
    known = _find(header, header.roles, *_own_names(header.layout))
    pairs = [(role, header.titles[at]) for role, at in header.roles.items() if known.get(role) != at]
    return f"If these are {header.layout}, give {columns_option(options, *pairs)}" if pairs else ""


def columns_option(options: ReadOptions, *more: tuple[str, str]) -> str:
    """The user's `--columns`, with more pairs of our name and theirs."""
    return option("--columns", [*((ours, theirs) for theirs, ours in options.renames.items()), *more])
