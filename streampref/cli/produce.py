"""`streampref produce`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from streampref.cli.file_options import FILE, reading_options
from streampref.cli.kafka_options import connection_options
from streampref.cli.model_options import config_option
from streampref.core.errors import EventError

if TYPE_CHECKING:
    from streampref.events import Event
    from streampref.events.options import ReadOptions


@click.command("produce", short_help="Send the events of some files to Kafka.")
@click.argument("files", nargs=-1, required=True, type=FILE)
@connection_options
@click.option("--topic", metavar="NAME", required=True, help="Created if it does not exist.")
@click.option("--partitions", type=click.IntRange(1), help="How many to create it with.")
@click.option("--items", type=FILE, multiple=True, help="A table of item ids and features, sent first.")
@click.option("--users", type=FILE, multiple=True, help="A table of user ids and features, sent first.")
@click.option("--catalogue-topic", metavar="NAME", help="Send item events here, for a consumer with shards.")
@click.option("--rate", type=click.FloatRange(0, min_open=True), help="Events a second.")
@reading_options
@config_option
def command(
    files: tuple[str, ...],
    items: tuple[str, ...],
    users: tuple[str, ...],
    topic: str,
    bootstrap_servers: str | None,
    client: dict[str, str],
    reading: "ReadOptions",
    config: dict[str, Any],
    **sending: Any,
) -> None:
    """Send each event of FILES to a topic as JSON, keyed by user.

    FILES are read as by `replay`; - is standard input. A line that is no event is reported and left out.
    """
    from streampref.kafka import Connection, produce

    connection = Connection.load(config.get("kafka"), bootstrap_servers=bootstrap_servers, client=client)
    stream = chain(
        *(_events(path, replace(reading, describes="item")) for path in items),
        *(_events(path, replace(reading, describes="user")) for path in users),
        *(_events(path, reading) for path in files),
    )
    click.echo(f"Sent {produce(stream, topic, connection, **sending):,} events to {topic}.", err=True)


def _events(path: str, reading: "ReadOptions") -> Iterator["Event"]:
    from streampref.cli.rejections import Rejections
    from streampref.events.files import read_events

    rejections = Rejections(path)
    for line, entry in read_events(path, reading):
        if isinstance(entry, EventError):
            rejections.reject(line, entry)
        else:
            rejections.accept()
            yield entry
    rejections.finish()
