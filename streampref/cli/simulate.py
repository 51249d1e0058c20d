"""`streampref simulate`."""

import gzip
from collections.abc import Iterable
from itertools import islice
from typing import Any

import click

from streampref.cli.kafka_options import connection_options
from streampref.cli.model_options import config_option

_EVENTS_AT_ONCE = 4096


@click.command("simulate", short_help="Write a simulated stream of events.")
@click.option("--scenario", metavar="NAME", default="mixed", show_default=True, help="See --list.")
@click.option("--list", "listing", is_flag=True, help="List the scenarios and their settings.")
@click.option("--events", type=click.IntRange(0), default=10_000, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--users", type=click.IntRange(1), help="Instead of the scenario's number.")
@click.option("--items", type=click.IntRange(2), help="Instead of the scenario's number.")
@click.option("--clusters", type=click.IntRange(1), help="Instead of the scenario's number.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="A file of JSON Lines, gzipped if it ends in .gz. The default is standard output.",
)
@click.option("--topic", help="Send the events to this Kafka topic instead.")
@connection_options
@click.option("--rate", type=click.FloatRange(0, min_open=True), help="With --topic: events a second.")
@click.option("--partitions", type=click.IntRange(1), help="How many to create the topic with.")
@click.option("--catalogue-topic", metavar="NAME", help="Send item events here, for a consumer with shards.")
@config_option
def command(
    scenario: str,
    listing: bool,
    events: int,
    seed: int,
    users: int | None,
    items: int | None,
    clusters: int | None,
    out: str | None,
    topic: str | None,
    bootstrap_servers: str | None,
    client: dict[str, str],
    config: dict[str, Any],
    **sending: Any,
) -> None:
    """Write the events of a simulated population or shop. The same seed gives the same stream."""
    from streampref.simulation import simulate

    if listing:
        _list_scenarios()
        return
    if topic and out:
        raise click.UsageError("give --out or --topic, not both")
    if not topic and any([bootstrap_servers, client, *sending.values()]):
        raise click.UsageError("--bootstrap-servers, --rate and the other Kafka options need --topic")
    sizes: dict[str, Any] = {"users": users, "items": items, "clusters": clusters}
    stream = simulate(scenario, events, seed, **{name: size for name, size in sizes.items() if size})
    if topic:
        from streampref.kafka import Connection, produce

        connection = Connection.load(config.get("kafka"), bootstrap_servers=bootstrap_servers, client=client)
        click.echo(f"Sent {produce(stream, topic, connection, **sending):,} events to {topic}.", err=True)
    else:
        _write(stream, out or "-")


def _list_scenarios() -> None:
    from streampref.simulation import SCENARIOS, SHOPS

    for name, scenario in (SCENARIOS | SHOPS).items():
        usual, settings = vars(type(scenario)()), vars(scenario).items()
        special = [(k, v) for k, v in settings if v != usual[k] or k in ("users", "items", "clusters")]
        click.echo(f"{name:14}" + " ".join(f"{setting}={round(value, 2)}" for setting, value in special))


def _write(stream: Iterable[dict[str, Any]], path: str) -> None:
    import msgspec

    events, encoder = iter(stream), msgspec.json.Encoder()
    with gzip.open(path, "wb", 6) if path.lower().endswith(".gz") else click.open_file(path, "wb") as file:
        while block := list(islice(events, _EVENTS_AT_ONCE)):
            file.write(encoder.encode_lines(block))
