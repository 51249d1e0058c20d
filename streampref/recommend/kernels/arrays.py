"""The arrays that the kernels work on. All that is kept of an item is on its item row."""

from typing import Annotated, NamedTuple

import numpy as np

from streampref.core.codec import Float32, Int32, require_within
from streampref.core.history import Log
from streampref.core.jit import inlined_kernel, subkernel
from streampref.items.features import Encoder, encode_row
from streampref.items.store import Sparse
from streampref.recommend.priors import BLEND, HALF_LIVES, YOUNG_STREAM

WIDTH = 32
"""Of an item's factors, and of its vector of features, whose last coordinate is one."""
GROUP_OF_CUE = np.repeat(np.arange(len(BLEND)), [len(means) for means, _ in BLEND.values()])
CUES, GROUPS = len(GROUP_OF_CUE), len(BLEND)
STRANGERS, POPULARITY, NEIGHBOURS, FACTORS, FEATURES, REPEATS, RATINGS, CHOICES = np.searchsorted(
    GROUP_OF_CUE, range(GROUPS)
).tolist()
"""The first cue of each group."""
NEWNESS, USUAL_FEATURES, BY_DEPTH = range(len(HALF_LIVES), len(HALF_LIVES) + 3)
"""The first two groups have a cue for each half-life, then these. A stranger has no depth."""

EVENT_FIELDS = [("item", "i4"), ("worth", "f4"), ("times", "u2"), ("on_page", "?")]

ITEM = np.dtype(
    [
        ("count", "f8"),  # the worth of all its interactions and clicks
        ("first_met", "i8"),  # other than on a page; 0 until then
        ("meetings", "i4"),  # their number, until its list is as long as it can be
        ("size", "i4"),  # its neighbours are links[start : start + size]
        ("start", "i8"),
        ("total", "f8"),  # the weight of all its links, with those that found no room
    ]
)
LINK = np.dtype([("item", "i4"), ("weight", "f4")])
TOTALS = np.dtype(
    [
        ("links", "i8"),  # how many are in use
        ("rescaled", "i8"),  # the clock when the units of popularity were last one
        ("latest", "i8"),  # how many items have been put in `latest`
    ]
)
MARK = np.dtype(
    [
        ("query", "i8"),  # the rest is left from an earlier query unless this is the present one
        ("quick", "f4"),  # the mean root of its share of the links of the user's last items, at each fade
        ("middle", "f4"),
        ("slow", "f4"),
        ("met", "f4"),  # the say of the user's own meetings with it
        ("is_met", "?"),
        ("is_barred", "?"),  # excluded, or already in the shortlist
        ("is_wanted", "?"),
    ],
    align=True,
)
QUERY = np.dtype(
    [
        ("number", "i8"),
        ("touched", "i8"),  # how many rows have a share of the links
        ("depth", "f8"),  # grows with the logarithm of the user's history
        ("strangeness", "f8"),  # from 1 for a stranger down to 0
        ("repeats", "?"),
    ],
    align=True,
)


class Factors(NamedTuple):
    """The truncated SVD of who met what, for the items most met lately. Place 0 is for all the others."""

    places: Annotated[Int32, "rows"]
    vectors: Annotated[Float32, "places, 32"]
    spreads: Annotated[Float32, "32"]  # the mean square of each factor

    def validate(self) -> None:
        require_within("places of items", self.places, len(self.vectors) - 1)


class Described(NamedTuple):
    """Each item's present features, worked out when first needed."""

    encoder: Encoder
    usual: np.ndarray  # (2, WIDTH) float32: the mean of what is met, and its excess over the catalogue's
    vectors: np.ndarray  # (rows, WIDTH) float32; the last coordinate is 0 until it has been worked out
    signatures: np.ndarray  # (rows,) a Bloom filter of its keys, or 0 until then
    scratch: np.ndarray  # (WIDTH,)


class Scratch(NamedTuple):
    """What `read_user` leaves for the other kernels of a query."""

    query: np.ndarray  # (1,) QUERY
    marks: np.ndarray  # (rows,) MARK
    touched: np.ndarray  # the rows that have a share of the links
    strengths: np.ndarray  # as long
    own: np.ndarray  # (REPEATS,) the user's last items
    tastes: np.ndarray  # (5, WIDTH) float32: for factors at each fade, and for features at the outer two


class RecommendArrays(NamedTuple):
    log: Log
    variants: np.ndarray
    sparse: Sparse
    totals: np.ndarray  # (1,) TOTALS
    items: np.ndarray  # (rows,) ITEM
    popularity: np.ndarray  # (rows, half-lives), in units that shrink as time passes
    units: np.ndarray  # (half-lives,) what one interaction adds now
    links: np.ndarray  # LINK
    latest: np.ndarray  # (LATEST,) a ring of the item rows last met
    chain: np.ndarray  # (NEAR,) scratch
    factors: Factors
    described: Described
    scratch: Scratch


class Slots(NamedTuple):
    """Candidates, or what a page showed."""

    items: np.ndarray  # (n,) item rows
    vectors: np.ndarray  # (n, WIDTH) float32
    cues: np.ndarray  # (n, CUES)
    groups: np.ndarray  # (n, GROUPS) each group's cues, times their weights
    shifts: np.ndarray  # (n, 2) the context's mean and variance


def blank_slots(items: np.ndarray) -> Slots:
    count = len(items)
    vectors = np.empty((count, WIDTH), np.float32)
    return Slots(items, vectors, np.zeros((count, CUES)), np.empty((count, GROUPS)), np.zeros((count, 2)))


@subkernel
def item_of(arrays: RecommendArrays, event: int) -> int:
    """The event's item row, or 0 if the item has been evicted since."""
    record = arrays.log.events[event]
    variant = arrays.variants[record.item]
    return record.item if variant.named and record.time > variant.born else 0


def items_of(variants: np.ndarray, events: np.ndarray) -> np.ndarray:
    """`item_of` for records of events."""
    items = events["item"]
    return items * (variants["named"][items] & (events["time"] > variants["born"][items]))


@inlined_kernel
def link_unit(time: int) -> float:
    """What a link of weight one adds at that time. Older links fade, as later ones add more."""
    return (1 + time / YOUNG_STREAM) ** 2


@subkernel
def write_vector(described: Described, sparse: Sparse, row: int, out: np.ndarray) -> None:
    """out (WIDTH,) float32 is overwritten with the vector of a row of `sparse`."""
    encode_row(described.encoder, sparse, row, described.scratch)
    for j in range(WIDTH - 1):
        out[j] = described.scratch[j] if j < len(described.encoder.base) else 0.0
    out[WIDTH - 1] = 1


@subkernel
def ensure_vector(arrays: RecommendArrays, item: int) -> None:
    vector = arrays.described.vectors[item]
    if vector[WIDTH - 1] == 0:
        write_vector(arrays.described, arrays.sparse, arrays.variants[item].current, vector)
