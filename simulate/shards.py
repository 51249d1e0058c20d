"""Compare 1, 2 and 4 shards on streams in DATA (ml-1m and sushi-b by default): scores and CPU time.

Each run reads the stream from Kafka, with one partition for each shard and the items in a catalogue
topic. One process holds all the shards, so its CPU time is their sum. Needs Java and Maven.
"""

import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from simulate import topics
from simulate.streams import ChoiceStream, Stream, read_streams
from simulate.tables import DATA_FOLDER, print_table, verdict

SHARDS = (1, 2, 4)
MOST_LOSS = 0.02


def _run(address: str, stream: Stream, shards: int) -> tuple[float, float]:
    """The prequential score over all shards, and the CPU microseconds for each event."""
    catalogue_topic = uuid.uuid4().hex
    topic = topics.send(address, topics.events_of(stream), shards, catalogue_topic)
    start = time.process_time()
    summary = topics.consume(address, topic, shards=shards, catalogue_topic=catalogue_topic)
    seconds = time.process_time() - start
    if summary["events"] != len(stream) + len(stream.catalogue):
        raise click.ClickException(f"{stream.name}: {summary['events']:,} events were learned")
    score = summary["choices"]["log_loss"] if isinstance(stream, ChoiceStream) else summary["ratings"]["rmse"]
    return score, 1e6 * seconds / len(stream)


def _rows(address: str, stream: Stream) -> Iterator[list[object]]:
    results = {shards: _run(address, stream, shards) for shards in SHARDS}
    for shards, (score, microseconds) in results.items():
        loss = score / results[1][0] - 1
        bar = verdict(f"{MOST_LOSS:.0%}", loss <= MOST_LOSS) if shards == max(SHARDS) else ""
        yield [stream.name, shards, f"{score:.4f}", f"{loss:+.2%}", f"{microseconds:.1f}", bar]


@click.command(help=__doc__)
@click.argument("data", type=DATA_FOLDER)
@click.argument("names", nargs=-1, metavar="[STREAMS]...")
def main(data: Path, names: tuple[str, ...]) -> None:
    header = ["Stream", "Shards", "Log loss or RMSE", "Against one model", "CPU µs an event", "Bar"]
    with threadpool_limits(1), topics.local_broker() as address:
        streams = read_streams(data, names or ("ml-1m", "sushi-b"))
        print_table("Shards", header, (row for stream in streams for row in _rows(address, stream)))


if __name__ == "__main__":
    main()
