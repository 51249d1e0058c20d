"""Each name in the options must match something, in one at least of the files that are read together."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from streampref.core.errors import OptionError
from streampref.core.limits import MAX_FEATURES
from streampref.events.batch import OTHER, Batch
from streampref.events.options import ReadOptions
from streampref.events.tables.header import ROLES
from streampref.events.tables.names import CONTEXT, NAMES, near, plain
from streampref.events.tables.reader import Reader

_SHOWING = ("features", "a", "b", "item", "among", "items", "shown")


class Matches:
    """What the files have of what `options` name, and of the `features` that some flags name."""

    def __init__(self, options: ReadOptions, features: Mapping[str, Iterable[str]] | None = None) -> None:
        self._options = options
        self._wanted = {name: flag for flag, names in (features or {}).items() for name in names}
        self._features: set[str] = set()
        self._contexts: set[str] = set()
        self._titles: set[str] = set()
        self._used: set[str] = set()
        self._sheets: set[str] = set()
        self._labels_used = self._columns_used = self._interactions = self._typed = False

    @property
    def lacks_features(self) -> bool:
        """Whether typed events must be searched for some name."""
        return bool(self._missing_features() or self._missing_contexts())

    def _missing_features(self) -> dict[str, str]:
        """A context may be categorical too."""
        return {
            name: flag
            for name, flag in self._wanted.items()
            if name not in self._features and not (flag == "--categorical" and name in self._contexts)
        }

    def _missing_contexts(self) -> list[str]:
        found = {*map(plain, self._contexts)}
        return [name for name in self._options.context if plain(name).removeprefix(CONTEXT) not in found]

    def add(self, reader: Reader | None, sheet: str | None) -> None:
        self._sheets.add(sheet or "")
        self._typed |= reader is None
        if reader:
            header = reader.header
            self._contexts.update(feature.name for feature in reader.context)
            self._interactions |= header.layout == "interactions"
            self._features.update(feature.name for feature in reader.features)
            self._titles.update(header.titles)
            used = {*reader.used, header.stamp, header.category} | {
                at for at, key in enumerate(header.keys) if key in ("", "timestamp")
            }
            self._used.update(plain(header.titles[at]) for at in header.said & used)
            self._labels_used |= bool(reader.kinds) or any(labels.told for labels in reader.labels)
            # A list that only repeats a table's own header is not wrong.
            given = [
                next((role for role in NAMES if key in NAMES[role].split()), key)
                for key in map(plain, self._options.columns)
            ]
            self._columns_used |= not header.line.number or all(
                given[at : at + 1] == [role] for role, at in header.roles.items()
            )

    def add_events(self, batch: Batch) -> None:
        """For typed events, which have no header."""
        rows = ~batch.rejected()
        self._add_features([*batch.a[rows].tolist(), *batch.b[rows].tolist()])
        others = [getattr(event, "context", None) for event in batch.a[batch.rows(OTHER)].tolist()]
        for context in filter(None, [*batch.contexts.tolist(), *others]):
            if len(self._contexts) < MAX_FEATURES:
                self._contexts.update(context)

    def _add_features(self, values: Iterable[Any]) -> None:
        for value in values:
            if isinstance(value, dict):
                room = len(self._features) < MAX_FEATURES
                self._features.update(value if room else self._wanted.keys() & value)
            elif isinstance(value, list):
                self._add_features(value)
            elif isinstance(value, msgspec.Struct):
                self._add_features(getattr(value, name, None) for name in _SHOWING)

    def require_all(self) -> None:
        for fault in self._faults(self._options):
            raise OptionError(fault)

    def _faults(self, options: ReadOptions) -> Iterator[str]:
        for theirs, ours in options.renames.items():
            if self._typed and (theirs, ours) == ("context", "_"):
                continue
            if plain(theirs) not in map(plain, self._titles):
                yield f"--columns: no table has a column {theirs!r}; {near(theirs, sorted(self._titles))}"
            if plain(theirs) not in self._used:
                hint = near(ours, sorted(ROLES - {plain(ours)}))
                yield f"--columns: the table that has {theirs!r} has no use for a column {ours!r}; {hint}"
        if options.columns and not self._columns_used:
            yield "--columns: every table has its own header; rename a column as in --columns rating=stars"
        if (options.labels or options.winner_names) and not self._labels_used:
            yield (
                "--labels fits no table. A label can mean drop; in votes a, b or tie; in wide tasks an "
                "alternative or none; in long tasks yes, no or worst; under clicked yes or no; and under "
                "kind any kind"
            )
        for sheet in options.sheets:
            if plain(sheet) not in map(plain, self._sheets):
                yield f"--sheet: no sheet {sheet!r} was read; {near(sheet, sorted(self._sheets))}"
        for name in self._missing_contexts():
            hint = near(name, sorted(self._titles | self._contexts))
            yield f"--context: no answers have a column or a field {name!r}; {hint}"
        if options.interactions and not self._interactions:
            yield "--interactions fits no table. To drop a table's answers, give --columns _=rating or such"
        for name, flag in self._missing_features().items():
            yield f"{flag}: no file has a feature {name!r}; {near(name, sorted(self._features - {'id'}))}"
