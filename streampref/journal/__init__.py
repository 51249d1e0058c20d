"""The events that came over HTTP, kept in SQLite until no checkpoint needs them.

Each event has an offset, as in a topic of one partition. The functions take a shard's folder, which need not
hold a journal.
"""

from streampref.journal.database import named_in, offset_at, span, texts_in
from streampref.journal.finding import events_of
from streampref.journal.relearning import catch_up, is_passed_over, moved_to, passing_over, position, skipped
from streampref.journal.tidying import tidy
from streampref.journal.writing import OWNER, Entry, Journal, Receipt, require_free

__all__ = [
    "OWNER",
    "Entry",
    "Journal",
    "Receipt",
    "catch_up",
    "events_of",
    "is_passed_over",
    "moved_to",
    "named_in",
    "offset_at",
    "passing_over",
    "position",
    "require_free",
    "skipped",
    "span",
    "texts_in",
    "tidy",
]
