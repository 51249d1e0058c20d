"""Tables in which each row says that a user met an item."""

import re

import numpy as np

from streampref.core.errors import SourceError
from streampref.events.batch import INTERACTION, Batch
from streampref.events.tables.clicks import FLAGS
from streampref.events.tables.header import columns_option, perhaps_answers
from streampref.events.tables.labels import DROP, YES_NO, Labels
from streampref.events.tables.names import label, listed, option, quoted
from streampref.events.tables.reader import Reader, fill
from streampref.events.tables.rows import Rows
from streampref.events.tables.table import MOST_DISTINCT

_MOST_KINDS = 100
_NOT_TAKEN_UP = re.compile(
    r"dislike[ds]?|(thumbs?|vote)?down(voted?)?|negative|bad|hated?|no|false|reject(ed)?"
    r"|(swipe)?left|impressions?|shown|exposure|no(t|n)?click(ed)?"
)


class Interactions(Reader):
    """The header has already shown that no column with a name could be an answer."""

    layout = "interactions"

    def study(self) -> None:
        table, roles, header = self.table, self.roles, self.header
        self.require_named_user()
        table.holds_ids(roles["item"])
        untitled = [] if table.options.interactions else header.untitled()
        if untitled := list(filter(self._could_be_answer, untitled)):
            raise perhaps_answers(header, untitled, table.options)
        flags = [role for role in FLAGS if role in roles]
        self._flag_kinds = [FLAGS[role] for role in flags]
        self.labels = [Labels(table, roles[role], ("no", "yes"), YES_NO) for role in flags]
        if flags:
            self.layout += ", without the rows that have no 1"
        if flags and "kind" in roles:
            titles = header.titles[roles["kind"]], header.titles[roles[flags[0]]]
            advice = " or ".join(columns_option(table.options, ("_", title)) for title in titles)
            raise SourceError(f"both {quoted(titles)} say what happened; to drop one, give {advice}")
        if "kind" in roles:
            self._study_kinds(roles["kind"])

    def _could_be_answer(self, at: int) -> bool:
        """Of a column with no title: unless it is empty or, like an index, comes first and seldom repeats."""
        counts = self.table.tally(at)
        repeats = len(counts) <= min(MOST_DISTINCT, self.table.size / 2)
        return any(counts) and (repeats or at > min(self.roles.values()))

    def _study_kinds(self, at: int) -> None:
        """A column called `action` may hold ratings too, or items that were shown and passed over."""
        options, title = self.table.options, self.header.titles[at]
        seen = {label(text): text for text in sorted(self.table.tally(at))}
        if len(seen) > _MOST_KINDS:
            raise SourceError(
                f"{title!r} has over {_MOST_KINDS} values, too many for kinds of interaction; "
                f"to drop it, give {columns_option(options, ('_', title))}"
            )
        given = {label(theirs): ours for theirs, ours in options.labels.items()}
        self.kinds = given if given.keys() & seen else {}
        if told := [f"{text}: {given[key]}" for key, text in seen.items() if key in given]:
            self.layout += f" ({listed(told)})"
        if options.interactions:
            return
        unsaid = {key: text for key, text in seen.items() if key not in given}
        if at not in self.header.said and any(re.match(r"[-+]?\d|[★*]", key) for key in unsaid):
            raise perhaps_answers(self.header, [at], options)
        if refusals := [text for key, text in unsaid.items() if _NOT_TAKEN_UP.fullmatch(key)]:
            advice = option("--labels", [*options.labels.items(), *((text, "drop") for text in refusals)])
            raise SourceError(
                f"{title!r} has {quoted(refusals)}, which is no sign of interest. To learn those rows as "
                f"interactions all the same, give --interactions or, to leave them out, give {advice}"
            )

    def _kind(self, cell: str) -> str | None:
        return self.kinds.get(key := label(cell), None if key == "blank" else cell.lower())

    def read(self, rows: Rows) -> Batch:
        batch = self.start(INTERACTION, rows, ["item"])
        column = rows[self.roles.get("kind")]
        batch.b = column.spread(list(map(self._kind, column.texts)))
        happened = ~column.where(lambda text: self.kinds.get(label(text)) == "drop") & (batch.weights != 0)
        if self.labels:
            codes = np.array(self.codes(batch, rows))
            for kind, own in zip(self._flag_kinds, codes, strict=True):
                batch.b[own == 1] = kind
            happened &= (codes == 1).any(axis=0) & (codes != DROP).all(axis=0)
        batch = fill(batch, rows[self.roles["item"]].cells())
        return batch if happened.all() else batch[happened | batch.rejected()]
