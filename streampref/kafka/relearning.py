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
from streampref.snapshot.stretches import Period, covered


def bound_periods(shard: Shard, cluster: Cluster) -> None:
    """A stretch of time covers only what the topics held at the first start after the rollback."""
    stretches = shard.writer.recovery.detour.stretches
    for index, stretch in enumerate(stretches):
        if isinstance(stretch, Period) and stretch.ends is None:
            held = (shard.stream, shard.catalogue)
            ends = {own.log(p): end for own in held for p, end in cluster.ends(own.offsets).items()}
            stretches[index] = replace(stretch, ends=ends)


def sift(shard: Shard, messages: Messages, rows: Sequence[int], entries: list[Any]) -> list[int] | None:
    """The indices of the entries to learn, or None for all. `rows` has each one's message."""
    recovery = shard.writer.recovery
    detour = recovery.detour
    if not (detour.stretches or detour.horizon):
        return None
    recovery.end_batch()
    seen, passed = np.zeros((2, len(messages)), bool)
    for source in np.unique(messages.sources).tolist():
        log, own = shard.stream.log(messages.partitions[source]), messages.sources == source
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
    log = shard.catalogue.log(messages.place(0)[0])
    left_out = covered(detour.stretches, log, messages.offsets, messages.stamps)
    for row, value in enumerate(messages.values):
        if (key := messages.key(row)) and key.startswith(biases.KEY_PREFIX):
            left_out[row] = False
        elif origin := catalogue.origin_of(value):
            left_out[row] = origin.offset >= detour.closed.get(origin.partition, np.inf)
    return messages[~left_out]
