"""What a file cannot say about itself."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """How to read files of events.

    Parameters
    ----------
    encoding
        Of text files.
    columns
        The column names of a table that has no header.
    renames
        Our name for a column, by the table's own name for it. The name `_` drops the column.
    labels
        What each label of the answers means, in place of the built-in ones. `drop` leaves its rows out.
    winner_names
        Says that the answers are the names of the winners, but for those in `labels`.
    sheets
        The sheets to read from workbooks.
    decimal
        The decimal mark. None takes it from the numbers.
    categorical
        Features whose cells are labels, even if they look like numbers.
    controls
        Features that are wanted, even if their columns look like something else.
    max_rejected
        The share of a file's rows that may be rejected. None allows only rare rejections.
    stamp
        The column or field to put in `Batch.stamps`.
    by
        The column or field to put in `Batch.categories`.
    extras
        Fill in `Batch.extras`.
    context
        Columns or fields that describe the occasion of an answer, besides those named like `context.device`.
    interactions
        Says that a table with no known answer holds interactions, whatever its other columns are.
    describes
        Says that a table holds the features of items or of users.
    update_tables
        Allows such a table to come in batches that only `Learner.process_batch` can read.
    """

    encoding: str = "utf-8"
    columns: tuple[str, ...] = ()
    renames: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    decimal: str | None = None
    categorical: tuple[str, ...] = ()
    stamp: str | None = None
    extras: bool = False
    describes: Literal["item", "user"] | None = None
    winner_names: bool = False
    sheets: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    max_rejected: float | None = None
    by: str | None = None
    context: tuple[str, ...] = ()
    interactions: bool = False
    update_tables: bool = False

    @property
    def drops_context(self) -> bool:
        """Whether the field `context` of typed events is to be passed over."""
        return self.renames.get("context") == "_"
