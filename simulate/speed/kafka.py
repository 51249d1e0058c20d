"""Kafka, beside kafka-python. Each side pays for all its threads, from connecting to closing."""

import json
import tempfile
import uuid
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import msgspec
from kafka import KafkaConsumer, KafkaProducer

from simulate import topics
from simulate.speed import files
from simulate.speed.rivals import Rival
from simulate.speed.timing import Cost, cost_of
from simulate.speed.workloads import Workload
from streampref.kafka import Connection
from streampref.kafka.cluster import Cluster


def consume(address: str, topic: str, workload: Workload, **settings: str) -> Cost:
    """With its checkpoints."""
    return cost_of(lambda: files.require_all(topics.consume(address, topic, **settings), workload))


def peer(address: str, topic: str, workload: Workload, rival: Rival) -> Cost:
    """Messages are read in the fastest way that kafka-python offers, and the items' are not decoded."""
    inputs = rival.inputs()

    def work() -> None:
        client = KafkaConsumer(
            topic,
            bootstrap_servers=address,
            group_id=uuid.uuid4().hex,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            metrics_enabled=False,
        )
        with closing(client), rival.started() as step:
            records = chain.from_iterable(chain.from_iterable(iter(lambda: client.poll(1000).values(), None)))
            for one, record in zip(inputs, islice(records, len(workload.catalogue), None), strict=False):
                json.loads(record.value)
                step(one)

    return cost_of(work)


def produce(address: str, workload: Workload) -> Cost:
    """The command, on a CSV file."""
    with tempfile.TemporaryDirectory() as folder:
        line = ["produce", *files.write(workload, "csv", Path(folder)), "--bootstrap-servers", address]
        return cost_of(lambda: files.run(*line, "--topic", uuid.uuid4().hex))


def bare_client(address: str, workload: Workload) -> Cost:
    """kafka-python sends the events, whose keys and values were encoded in advance."""
    messages = [(msgspec.json.encode(event), event["user"].encode()) for event in workload.events]
    with closing(Cluster(Connection(bootstrap_servers=address))) as cluster:
        cluster.ensure(topic := uuid.uuid4().hex)

    def work() -> None:
        client = KafkaProducer(
            bootstrap_servers=address, linger_ms=20, batch_size=1 << 17, metrics_enabled=False
        )
        with closing(client):
            for value, key in messages:
                client.send(topic, value, key)
            client.flush()

    return cost_of(work)
