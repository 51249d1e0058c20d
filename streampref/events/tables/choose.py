"""The reader for a table's layout."""

from streampref.events.options import ReadOptions
from streampref.events.tables.features import asked_for
from streampref.events.tables.header import no_header
from streampref.events.tables.interactions import Interactions
from streampref.events.tables.layouts import Descriptions, Ratings, Votes, Winners
from streampref.events.tables.listed_pages import ListedPages
from streampref.events.tables.names import label
from streampref.events.tables.pages import Pages
from streampref.events.tables.rankings import Rankings
from streampref.events.tables.reader import Reader
from streampref.events.tables.sides import paired_columns, wide_columns
from streampref.events.tables.surveys import changes
from streampref.events.tables.table import Source, Spool, Table
from streampref.events.tables.tasks import CHOSEN, Tasks
from streampref.events.tables.wide import WideTasks

_WITHOUT_FEATURES = {"winners": Winners, "ratings": Ratings, "rankings": Rankings}


def choose_reader(source: Source, options: ReadOptions, spool: Spool) -> Reader:
    """Read the whole source, and judge its columns. Raises `SourceError` if their meaning is not clear."""
    header = source.header
    if header.layout in _WITHOUT_FEATURES:
        return _WITHOUT_FEATURES[header.layout](Table(source, options, spool, ()))
    if header.layout == "interactions":
        return Interactions(Table(source, options, spool, () if options.interactions else header.untitled()))
    if "shown" in header.roles:
        return ListedPages(Table(source, options, spool, ()))
    if header.layout == "pages":
        return Pages(Table(source, options, spool, asked_for(header, options).values()))
    if header.layout == "votes":
        paired = [at for pair in paired_columns(header).values() for at in pair if at is not None]
        return Votes(Table(source, options, spool, paired))
    table = Table(source, options, spool, header.others().values())
    if header.layout != "tasks":
        return Descriptions(table)
    return Tasks(table) if "item" in header.roles else _long_or_wide(table)


def _long_or_wide(table: Table) -> Reader:
    """`user,choice,x1,x2` could be either. A long task has several rows, each with a yes or a no."""
    header, roles = table.header, table.header.roles
    given = {label(theirs): label(ours) for theirs, ours in table.options.labels.items()}
    answers = {given.get(text, text) for text in map(label, table.tally(roles["chosen"]))}
    flags = answers <= {"blank", "drop", *CHOSEN}
    keys = [roles.get("user", roles.get("id")), roles.get("task")]
    runs = "task" in roles and any(not changed.any(axis=0).all() for _, changed in changes(table, keys))
    marked = "yes" in given.values() or header.keys[roles["chosen"]] == "chosen"
    if not (flags and (runs or marked)) and (sides := wide_columns(header, answers)):
        return WideTasks(table, sides)
    if not (flags or runs):
        raise no_header(header.line, table.options)
    return Tasks(table)
