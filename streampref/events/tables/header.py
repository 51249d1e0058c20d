"""Which of a table's first lines is its header, and which of our layouts that describes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from streampref.core.errors import SourceError
from streampref.events.options import ReadOptions
from streampref.events.tables.names import GUESSES, NAMES, SURVEY_NAMES, is_index, near, option, plain, quoted

Names = dict[str, str]
HEADER_LINES = 100
_TASKS = ("user", "task", "item", "id", "worst", "available", "weight")
# In order of precedence, each with the columns that it needs and those that it also uses.
_LAYOUTS = (
    ("votes", ("a", "b", "choice"), ("user", "weight", "winnermodelb", "winnertie")),
    ("winners", ("winner", "loser"), ("user", "weight")),
    ("tasks", ("task", "chosen"), _TASKS),
    ("ratings", ("item", "rating"), ("user", "weight")),
    ("rankings", ("rank", "item"), ("user", "task", "id", "weight")),
    ("tasks", ("chosen",), _TASKS),
)
ROLES = {role for _, needed, optional in _LAYOUTS for role in (*needed, *optional)}


class Line(NamedTuple):
    """One way to split one of the first lines."""

    number: int
    cells: list[str]
    delimiter: str = ""


@dataclass
class Header:
    """The table's own `titles`, their `names` after `--columns`, and the position of each role.

    `keys` are the names made `plain`. `said` holds the positions that the user named, and `line` is
    numbered 0 if they gave the whole header.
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

    def position_of(self, name: str | None) -> int | None:
        """Of the column that an option names, by its title or its new name."""
        key = plain(name or "")
        return next(
            (at for at, own in enumerate(self.keys) if key and key in (own, plain(self.titles[at]))), None
        )

    def others(self) -> dict[str, int]:
        """The columns that could be features, by name."""
        taken = {*self.roles.values(), self.stamp}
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
    header = _named(lines, full, options) or _given(lines, options) or _id_and_features(full, options)
    if header is None:
        raise no_header((full or lines or [Line(0, [])])[0], options)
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


def _given(lines: Sequence[Line], options: ReadOptions) -> Header | None:
    """The option `columns`, which names either answers or features."""
    cells = list(options.columns)
    fitting = Counter(line.delimiter for line in lines if len(line.cells) == len(cells)).most_common(1)
    line = Line(0, cells, fitting[0][0] if fitting else "")
    header = _answers(line, options, _LAYOUTS)
    if options.describes:
        header = None if header else _features(line, options)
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
    roles = _find(header, ROLES - {"available", "weight", "id"})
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
        more = (SURVEY_NAMES, *loose) if "task" in optional else loose
        if len(_find(header, needed, *more)) == len(needed):
            fitting.append((layout, _find(header, (*needed, *optional), *more)))
    best = max(fitting, key=lambda fit: len(header.said & {*fit[1].values()}), default=None)
    return _assign(header, *best) if best else None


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
    elif header := _answers(line, options, _LAYOUTS, GUESSES):
        roles = {
            role: at for role, at in header.roles.items() if header.keys[at] in GUESSES.get(role, "").split()
        }
        advice = columns_option(options, *((role, header.titles[at]) for role, at in roles.items()))
        if roles:
            return SourceError(f"{problem}. If these are {header.layout}, give {advice}")
    return SourceError(
        f"{problem}. Tables have the columns user,a,b,choice or winner,loser or user,item,rating or "
        "user,task,item,chosen or user,rank,item. Name those of a file without a header with "
        "--columns user,item,rating, or rename some with --columns rating=stars"
    )


def columns_option(options: ReadOptions, *more: tuple[str, str]) -> str:
    """The user's `--columns`, with more pairs of our name and theirs."""
    return option("--columns", [*((ours, theirs) for theirs, ours in options.renames.items()), *more])
