"""What a refresh starts from and replaces, but for the window and the offsets."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np

from streampref.choices.population import Population
from streampref.core.codec import Float32, Float64, Int32, Int64, require, require_within
from streampref.items.embedding import Embedding, dims_of, empty_embedding
from streampref.items.features import Encoder, empty_encoder
from streampref.items.weights import Columns, no_columns


class Settings(NamedTuple):
    personal: bool  # False pools all users
    clusters: int | None
    by_margin: bool
    seed: int


class Borrowed(NamedTuple):
    """What the ratings say of items: their quality, then their leading factors."""

    item_rows: Annotated[Int32, "items"]
    columns: Annotated[Float32, "items, columns"]
    edition: int  # rises each time that they are lent

    @classmethod
    def blank(cls) -> "Borrowed":
        return cls(np.zeros(0, np.int32), np.zeros((0, 0), np.float32), 0)


class Weights(NamedTuple):
    """The population's weight for each column. There are none while the vectors hold every feature."""

    columns: Columns
    variances: Annotated[Float64, "groups"]  # factors on the columns' scales
    beliefs: Annotated[Float64, "keys, 2, 2"]  # by key and column: mean and variance

    @classmethod
    def blank(cls) -> "Weights":
        return cls(no_columns(), np.zeros(1), np.zeros((0, 2, 2)))

    def validate(self) -> None:
        require("features' weights", len(self.beliefs) == len(self.columns.keys))
        require_within("groups of features", self.columns.groups, len(self.variances) - 1)

    def prior_variances(self) -> np.ndarray:
        """(keys, 2)"""
        return self.columns.scales * self.variances[self.columns.groups, None]


@dataclass(frozen=True)
class Segmentation:
    """The model's clusters if it has several; else regions of one broad cluster, by nearest centre."""

    labels: Annotated[Int64, "segments"]
    centres: Annotated[Float64, "segments, dims"]  # tastes
    sizes: Annotated[Int64, "segments"]  # users in the window
    metric: Annotated[Float64, "dims, dims"]  # see `metric_of`
    next_label: int


@dataclass(frozen=True)
class Fitted:
    embedding: Embedding
    user_encoder: Encoder
    population: Population
    segmentation: Segmentation
    weights: Weights
    based_at: int = 0  # the clock when the embedding was chosen
    based_on: int = 0  # how many changes of features there had been by then
    borrowed: int = 0  # the edition of the ratings' summary that it holds
    search_at: int = 0  # the clock from which other clusterings are tried again
    usual_weight: float = 1.0  # the mean of the users' sampling weights

    @classmethod
    def blank(cls) -> Self:
        one = np.zeros(1, np.int64)
        segments = Segmentation(one, np.zeros((1, 0)), sizes=one, metric=np.zeros((0, 0)), next_label=1)
        return cls(empty_embedding(), empty_encoder(), Population.blank(), segments, Weights.blank())

    def validate(self) -> None:
        shape = len(self.user_encoder.base), dims_of(self.embedding)
        require("clusters", self.population.mean_by_trait.shape == shape)
