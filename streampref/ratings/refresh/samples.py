"""Samples of the stored ratings, to fit the scale to."""

import numpy as np

from streampref.core.history import Log
from streampref.core.jit import kernel
from streampref.ratings import priors
from streampref.ratings.kernels.arrays import Filters
from streampref.ratings.scale import LARGEST, are_ratings

_SAMPLED = np.dtype([("time", "i8"), ("owner", "i8"), ("parent", "i8"), ("rating", "f8")])


def spaced(filters: Filters, since: int, until: int) -> np.ndarray:
    """Some of the ratings after `since` and up to `until`."""
    events = filters.log.events[1 : filters.log.pool["used"][0] + 1]
    # An odd stride, so that ratings that alternate are all met.
    events = events[:: min(len(events), until - since) // priors.SAMPLE_RATINGS | 1]
    times, ratings = events["time"], events["rating"]
    return ratings[
        (events["weight"] > 0) & (times > since) & (times <= until) & are_ratings(filters.scale, ratings)
    ]


def by_owner(filters: Filters, since: int, until: int, latest: bool = False) -> np.ndarray:
    """The same as records, oldest first, with any code: all of some owners, or of the `latest`."""
    records = filters.log.users
    owners = np.flatnonzero(records["last_seen"] > since)
    most = priors.SAMPLE_HISTORIES
    if latest:
        owners = owners[np.argsort(-records["last_seen"][owners], kind="stable")[:most]]
    else:
        owners = owners[:: records["count"][owners].sum() // most + 1]
    sample = np.zeros(2 * most, _SAMPLED)
    sample = sample[: _collect(filters.log, np.ascontiguousarray(owners), since, until, sample)]
    sample["parent"] = filters.subjects["parent"][sample["parent"]]
    # Each rating without a user is the only one of someone.
    sample["owner"] = np.where(sample["owner"], sample["owner"], -sample["time"])
    sample = sample[np.abs(sample["rating"]) <= LARGEST]
    return sample[np.argsort(sample["time"])]


@kernel
def _collect(log: Log, owners: np.ndarray, since: int, until: int, out: np.ndarray) -> int:
    """Overwrite the start of `out`, with each event's subject as its parent. Returns how many there are."""
    count = 0
    for owner in owners:
        event = log.events[log.users[owner].newest]
        while event.time > since and count < len(out):
            if event.weight > 0 and event.time <= until:
                record = out[count]
                record.time, record.owner, record.parent = event.time, owner, event.subject
                record.rating = event.rating
                count += 1
            event = log.events[event.older]
    return count
