"""Which of our layouts a table's header describes, and what to advise if it describes none."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import NamedTuple

from streampref.core.errors import SourceError
from streampref.events.options import ReadOptions
from streampref.events.tables.clicks import CLICK_LAYOUTS, CLICK_NAMES, FLAGS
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
_TASKS = ("user", "task", "item", "id", "worst", "available", "weight")
# In order of precedence, each with the columns that it needs and those that it also uses.
LAYOUTS = (
    ("votes", ("a", "b", "choice"), ("user", "weight", "winnermodelb", "winnertie")),
    ("winners", ("winner", "loser"), ("user", "weight")),
    ("tasks", ("task", "chosen"), _TASKS),
    ("pages", ("page", "item", "clicked"), ("user", "position", "weight")),
    ("pages", ("position", "item", "clicked"), ("user", "weight")),
    ("pages", ("shown", "clicked"), ("user", "page", "weight")),
    ("ratings", ("item", "rating"), ("user", "weight")),
    ("rankings", ("rank", "item"), ("user", "task", "id", "weight")),
    ("tasks", ("chosen",), _TASKS),
)
# It fits any table of ratings too, so it is tried last, and must account for every column.
INTERACTIONS = ("interactions", ("item",), ("user", "kind", "weight", *FLAGS))
ROLES = {role for _, needed, optional in (*LAYOUTS, INTERACTIONS) for role in (*needed, *optional)}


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
        """Those of them that have no name, or that of an index."""
        return [at for at in self.unclaimed() if is_index(self.names[at], at)]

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


def fit_answers(line: Line, options: ReadOptions, layouts: Sequence[tuple], *loose: Names) -> Header | None:
    """Of the layouts that fit, the first that uses most of what the user said."""
    header, fitting = unassigned(line, options), []
    for layout, needed, optional in layouts:
        more = (*_own_names(layout), *loose)
        # Beside an item, `shown` is a flag or a count.
        if "shown" in needed and find_roles(header, ["item"], *more):
            continue
        if len(find_roles(header, needed, *more)) == len(needed):
            fitting.append((layout, find_roles(header, (*needed, *optional), *more)))
    best = max(fitting, key=lambda fit: len(header.said & {*fit[1].values()}), default=None)
    if best:
        header.context = _context(header, options)
    return assign(header, *best) if best else None


def _own_names(layout: str) -> list[Names]:
    if layout in CLICK_LAYOUTS:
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


def unassigned(line: Line, options: ReadOptions) -> Header:
    titles = [cell.strip() or ("" if at else "index") for at, cell in enumerate(line.cells)]
    renames, keys = {plain(theirs): ours for theirs, ours in options.renames.items()}, [*map(plain, titles)]
    names = [renames.get(key, title) for key, title in zip(keys, titles, strict=True)]
    said = {at for at, key in enumerate(keys) if key in renames}
    header = Header(line, titles, names, list(map(plain, names)), said)
    header.stamp, header.category = header.position_of(options.stamp), header.position_of(options.by)
    return header


def find_roles(header: Header, roles: Iterable[str], *more: Names) -> dict[str, int]:
    """A column that the user named displaces one that already had that name."""
    found: dict[str, int] = {}
    for role in dict.fromkeys(roles):
        known = " ".join([NAMES.get(role, role), *(names.get(role, "") for names in more)]).split()
        if places := [at for at, key in enumerate(header.keys) if key in known and at not in found.values()]:
            found[role] = min(places, key=lambda at: (at not in header.said, known.index(header.keys[at])))
    return found


def assign(header: Header, layout: str, roles: dict[str, int]) -> Header:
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
    elif advice := _guess(line, options, [*LAYOUTS, ("interactions", ("user", "item"), ())]):
        return SourceError(f"{problem}. {advice}")
    return SourceError(
        f"{problem}. Tables have the columns user,a,b,choice or winner,loser or user,item,rating or "
        "user,task,item,chosen or user,rank,item or user,page,position,item,clicked or user,item. "
        "Name those of a file without a header with --columns user,item,rating, or rename some with "
        "--columns item=url,rating=stars"
    )


def perhaps_answers(header: Header, unknown: list[int], options: ReadOptions) -> SourceError:
    """For a table that would be interactions, but for these columns."""
    titles = [header.titles[at] for at in unknown if header.titles[at]]
    found = quoted(titles) or f"column {unknown[0] + 1}, which has no title,"
    advice = "If it is the rating, name it so"
    if header.line.number and titles:
        rating = {"rating": header.keys[unknown[0]]}
        guess = partial(_guess, header.line, options, LAYOUTS[:-1])
        advice = guess() or guess(rating)
    return SourceError(
        f"no header names an answer, but {found} could hold one. If the rows are only views, clicks or "
        f"purchases, say so with --interactions; --context names the columns that describe the occasion. "
        + advice
    )


def _guess(line: Line, options: ReadOptions, layouts: Sequence[tuple], *more: Names) -> str:
    """The option that would make a layout of this header, if there is a likely one."""
    if (header := fit_answers(line, options, layouts, GUESSES, CLICK_NAMES | {"weight": ""}, *more)) is None:
        return ""
    known = find_roles(header, header.roles, *_own_names(header.layout))
    pairs = [(role, header.titles[at]) for role, at in header.roles.items() if known.get(role) != at]
    return f"If these are {header.layout}, give {columns_option(options, *pairs)}" if pairs else ""


def columns_option(options: ReadOptions, *more: tuple[str, str]) -> str:
    """The user's `--columns`, with more pairs of our name and theirs."""
    return option("--columns", [*((ours, theirs) for theirs, ours in options.renames.items()), *more])
