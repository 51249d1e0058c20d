"""What the Kafka benchmarks share: a broker of their own, and streams put into its topics."""

import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from simulate.streams import ChoiceStream, Stream
from streampref import Learner
from streampref.kafka import Connection, Consumer, Settings, produce
from streampref.simulation import simulate
from tests.kafka.broker import Broker


@contextmanager
def local_broker() -> Iterator[str]:
    """Its address. The kernels are loaded by then, since that is part of start-up."""
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        Learner().process_many(simulate("mixed", events=20_000))
        produce(simulate("mixed", events=1000), "warm-up", Connection(bootstrap_servers=broker.address))
        consume(broker.address, "warm-up")
        yield broker.address


def events_of(stream: Stream) -> Iterator[dict[str, Any]]:
    """The items, then the answers."""
    for item, features in stream.catalogue.items():
        yield {"type": "item", "item": item, "features": features}
    kind = "choice" if isinstance(stream, ChoiceStream) else "rating"
    for row in stream.table().to_dict("records"):
        yield {"type": kind, **row}


def send(address: str, events: Iterable[Any], partitions: int = 1, catalogue_topic: str | None = None) -> str:
    """Into a new topic, whose name it gives."""
    topic, connection = uuid.uuid4().hex, Connection(bootstrap_servers=address)
    produce(events, topic, connection, partitions=partitions, catalogue_topic=catalogue_topic)
    return topic


@contextmanager
def new_consumer(address: str, topic: str, **settings: Any) -> Iterator[Consumer]:
    with tempfile.TemporaryDirectory() as state:
        group = uuid.uuid4().hex
        yield Consumer(
            Settings(bootstrap_servers=address, topics=[topic], group=group, state=state, **settings)
        )


def consume(address: str, topic: str, **settings: Any) -> dict[str, Any]:
    """From an empty model to the last checkpoint. Gives the summary."""
    with new_consumer(address, topic, until_idle=0, **settings) as consumer:
        return consumer.run()
