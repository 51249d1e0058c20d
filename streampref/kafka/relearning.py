"""Leaves out what a rollback has passed over, and the old events of users who were forgotten since."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from streampref.events.batch import Batch
from streampref.kafka import biases, catalogue
from streampref.kafka.cluster import Cluster
from streampref.kafka.messages import Messages
from streampref.kafka.shard import Shard
from streampref.snapshot.kafka_source import log_of, origin_of
from streampref.snapshot.stretches import Period, Span, covered


def begin_as_before(shard: Shard, accept_gap: bool) -> None:
    """A rollback may go to before a topic was first read. The topic's end has moved since."""
    began, stream = shard.writer.recovery.detour.began, shard.stream
    known = shard.sources.get("kafka", {}).get("topics", {})
    for partition, end in stream.offsets.items():
        if partition.topic not in known and not accept_gap:
            name = origin_of(stream.ids[partition.topic] or partition.topic, partition.partition, 0)
            if began.setdefault(name, end) != end:
                stream.offsets[partition] = began[name]
                stream.marks.pop(partition, None)


def bound_stretches(shard: Shard, cluster: Cluster) -> None:
    """Tie the stretches to what the topics hold at the first start after the rollback."""
    held, detour = (shard.stream, shard.catalogue), shard.writer.recovery.detour
    ids = {log_of(*partition): own.ids[partition.topic] for own in held for partition in own.offsets}
    stretches, detour.stretches = detour.stretches, []
    for stretch in stretches:
        if isinstance(stretch, Period) and stretch.ends is None:
            ends = cluster.ends([partition for own in held for partition in own.offsets])
            stretch = replace(stretch, ends={log_of(*partition): end for partition, end in ends.items()})
        elif isinstance(stretch, Span) and (topic_id := ids.get(stretch.log)):
            if stretch.topic_id not in (None, topic_id):  # a recreated topic has other messages there
                continue
            stretch = replace(stretch, topic_id=topic_id)
        detour.stretches.append(stretch)


def sift(shard: Shard, messages: Messages, rows: Sequence[int], entries: list[Any]) -> list[int] | None:
    """The indices of the entries to learn, or None for all. `rows` has each one's message."""
    recovery = shard.writer.recovery
    detour = recovery.detour
    if not (detour.stretches or detour.horizon):
        return None
    recovery.end_batch()
    seen, passed = np.zeros((2, len(messages)), bool)
    for source in np.unique(messages.sources).tolist():
        log, own = log_of(*messages.partitions[source]), messages.sources == source
        seen[own] = messages.offsets[own] < detour.horizon.get(log, 0)
        passed[own] = covered(detour.stretches, log, messages.offsets[own], messages.stamps[own])
    if not (entries and (detour.horizon or passed.any())):
        return None
    return np.flatnonzero(recovery.sift(Batch.of(entries), seen[list(rows)], passed[list(rows)])).tolist()


def sift_catalogue(shard: Shard, messages: Messages) -> Messages:
    """A forwarded item goes by where it came from, and any other by its own offset and time."""
    detour = shard.writer.recovery.detour
    if not (detour.stretches or detour.closed):
        return messages
    log = log_of(*messages.place(0)[0])
    left_out = covered(detour.stretches, log, messages.offsets, messages.stamps)
    for row, value in enumerate(messages.values):
        if (key := messages.key(row)) and key.startswith(biases.KEY_PREFIX):
            left_out[row] = False
        elif origin := catalogue.origin_of(value):
            left_out[row] = origin.offset >= detour.closed.get(origin.partition, np.inf)
    return messages[~left_out]
