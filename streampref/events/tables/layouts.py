"""Tables in which each row is a vote, a rating, or the features of an item or a user."""

import re

import numpy as np

from streampref.core.errors import EventError, SourceError
from streampref.core.limits import MAX_ID_LENGTH
from streampref.events.batch import OTHER, PAIR, RATING, Batch, UpdateTable
from streampref.events.schema import ItemUpdate, UserUpdate
from streampref.events.tables.features import Feature, Position, read_features, study_features
from streampref.events.tables.header import columns_option
from streampref.events.tables.labels import BLANK, DROP, NEITHER, UNKNOWN, Labels, yes_or_no
from streampref.events.tables.names import NAMES, is_identifier, is_index, label, plain
from streampref.events.tables.reader import Reader, fill, reject_faults, reject_where
from streampref.events.tables.rows import Rows
from streampref.events.tables.sides import paired_columns
from streampref.events.tables.table import MOST_DISTINCT
from streampref.items.updates import AS_IT_WAS, FeatureTable

_VOTES = {
    **{f"{noun}{side}": side for noun in ("", "model", "item") for side in "ab"},
    **dict.fromkeys(("tie", "tie(bothbad)", "bothbad", "draw"), "tie"),
}
_RESULT = re.compile("scores?|goals|points|pts|runs|sets|games|votes|result|win(ner)?|won")
_LONGEST_LABEL = 60
_ROWS_TO_BE_NUMBERED = 20


class Winners(Reader):
    layout = "winners and losers"

    def study(self) -> None:
        self.table.holds_ids(self.roles["winner"], self.roles["loser"])

    def read(self, rows: Rows) -> Batch:
        batch = self.start(PAIR, rows, ("winner", "loser"))
        batch.values[:], batch.b = 1, rows[self.roles["loser"]].cells()
        return fill(batch, rows[self.roles["winner"]].cells())


class Votes(Reader):
    layout = "votes"

    def study(self) -> None:
        self._items = [self.roles["a"], self.roles["b"]]
        self.table.holds_ids(*self._items)
        flags = [self.roles.pop(role, None) for role in ("winnermodelb", "winnertie")]
        if self.header.keys[self.roles["choice"]] == "winnermodela":
            self.side_columns = [self.roles.pop("choice"), *flags]
            self.layout = "votes with a column for each outcome"
        else:
            titles = {label(self.header.titles[at]): side for side, at in zip("ab", self._items, strict=True)}
            # Beside a column "Away", the label A does not mean side a.
            initials = {title[:1] for title, side in titles.items() if not title.startswith(side)}
            built_in = {text: side for text, side in _VOTES.items() if text not in initials} | titles
            self.labels = [Labels(self.table, self.roles["choice"], "ab", built_in, "tie", self._items)]
        paired = study_features(self.table, paired_columns(self.header))
        self.features = [one for one in paired if one.asked_for or self._describes_a_side(one)]
        if Position.NAME in {*map(plain, self.table.options.controls)} - {plain(one.name) for one in paired}:
            self.features.append(Position(Position.NAME, [], self.table))

    def _describes_a_side(self, feature: Feature) -> bool:
        """Not the answers' own text, nor the goals by which the match was won."""
        if _RESULT.fullmatch(plain(feature.name)) or is_identifier(feature.name):
            return False
        short = feature.longest <= _LONGEST_LABEL and len(feature.distinct) <= MOST_DISTINCT
        return (feature.numeric or short) and self.table.nested.isdisjoint(feature.positions)

    def read(self, rows: Rows) -> Batch:
        batch = self.start(PAIR, rows, "ab")
        if self.labels:
            (codes,) = self.codes(batch, rows)
            reject_where(batch, codes == BLANK, "choice is empty", unanswered=True)
        else:
            flags = np.stack([yes_or_no(rows[at]) == 1 for at in self.side_columns], axis=1)
            codes = np.array([0, 1, NEITHER])[flags.argmax(axis=1)]
            reject_where(batch, flags.sum(axis=1) != 1, "exactly one of the winner's columns must be 1")
        batch.values = (codes == 0).astype(float) - (codes == 1)
        a, b = (rows[at].cells() for at in self._items)
        if self.features:
            items = read_features(self.features, rows, np.stack([a, b], axis=1))
            reject_faults(batch, items)
            a, b = items.T
        batch.b = b
        return fill(batch, a)[codes != DROP] if DROP in codes else fill(batch, a)


class Ratings(Reader):
    layout = "ratings"

    def study(self) -> None:
        self.table.holds_ids(self.roles["item"])
        self.require_named_user()

    def read(self, rows: Rows) -> Batch:
        batch = self.start(RATING, rows, ["item"])
        batch.values = self.numbers(batch, rows, "rating")
        reject_where(batch, np.isnan(batch.values), "rating is empty", unanswered=True)
        return fill(batch, rows[self.roles["item"]].cells())


class Descriptions(Reader):
    """The features of items or of users."""

    def study(self) -> None:
        kind, names = self.header.layout, self.header.names
        self.layout = f"the features of {kind}s"
        if kind == "user" and not self.table.options.describes and self._users_recur():
            raise SourceError(
                "many users have several rows, but no column is named item. If these are interactions, name "
                "it, as in --columns item=url. If they are the features of users, give the table with --users"
            )
        not_features = {"id", *NAMES["weight"].split()} - {"weight"}
        others = {name: [at] for name, at in self.header.others().items() if plain(name) not in not_features}
        features = study_features(self.table, others)
        if is_index(names[self.roles[kind]], self.roles[kind]) and features and self._holds_ids(features[0]):
            self.roles[kind] = min(others.values())[0]
            del features[0]
        self.features = [
            one for one in features if one.asked_for or not one.counts_rows(_ROWS_TO_BE_NUMBERED)
        ]
        self.table.holds_ids(self.roles[kind])

    def _users_recur(self) -> bool:
        at = self.roles["user"]
        return self.table.size > _ROWS_TO_BE_NUMBERED and (
            sum(len(rows[at].present()) for rows in self.table.blocks([at])) < 0.9 * self.table.size
        )

    def _holds_ids(self, first: Feature) -> bool:
        """Whether the column after a data frame's index has the ids, and the index only numbers the rows."""
        (index,) = study_features(self.table, {"index": [self.roles[self.header.layout]]})
        repeats = len(first.distinct) < min(first.filled, MOST_DISTINCT)
        measures = first.marks or first.ambiguous or first.units - {""}
        if not index.numeric or first.lists or repeats or measures or first.asked_for:
            return False
        if first.numeric and not is_identifier(first.name):
            kind, titles = self.header.layout, (self.header.titles[0], first.name)
            advice = " or ".join(columns_option(self.table.options, (kind, title)) for title in titles)
            raise SourceError(f"the ids could be the data frame's index or {first.name!r}; give {advice}")
        return True

    def read(self, rows: Rows) -> Batch:
        kind = self.header.layout
        batch, ids = self.start(OTHER, rows, [kind]), rows[self.roles[kind]].cells()
        flags = rows[self.roles.get("available")]
        available = yes_or_no(flags)
        reject_where(batch, available == UNKNOWN, lambda row: f"available is {flags[row]!r:.60}, not 1 or 0")
        if self.table.options.update_tables and (table := self._as_columns(batch, rows, ids, available)):
            batch.values = np.arange(len(rows))
            return fill(batch, np.full(len(rows), table))
        events: list[object] = []
        for row, features in enumerate(read_features(self.features, rows, np.empty(len(rows), object))):
            if isinstance(features, EventError):
                batch.reject(row, features)
            flag = None if available[row] == BLANK else bool(available[row])
            if kind == "item":
                events.append(ItemUpdate(item=ids[row], features=features, available=flag))
            else:
                events.append(UserUpdate(user=ids[row], features=features))
        return fill(batch, events)

    def _as_columns(
        self, batch: Batch, rows: Rows, ids: np.ndarray, available: np.ndarray
    ) -> UpdateTable | None:
        """None if there are lists, or values that only a check of each row can tell from the sound ones."""
        kind = self.header.layout
        if (
            any(one.lists for one in self.features)
            or max(map(len, rows[self.roles[kind]].texts), default=0) > MAX_ID_LENGTH
        ):
            return None
        faults: dict[int, EventError] = {}
        table = FeatureTable({one.name: one.cells(rows, faults) for one in self.features}, len(rows))
        for row, fault in faults.items():
            batch.reject(row, fault)
        flags = np.where(available == BLANK, AS_IT_WAS, available).astype(np.int8)
        return UpdateTable(kind == "item", ids, table, flags) if table.is_sound() else None
