"""All that a refresh replaces, but for the offsets."""

from dataclasses import dataclass, replace
from typing import Self

from streampref.choices.population import PERSONAL, Population
from streampref.choices.segments import Segmentation
from streampref.core.types import State
from streampref.items.embedding import (
    Embedding,
    embedding_from,
    embedding_state,
    empty_embedding,
    encoder_from,
)
from streampref.items.features import Encoder, empty_encoder


@dataclass(frozen=True)
class Fitted:
    embedding: Embedding
    user_encoder: Encoder
    population: Population
    segmentation: Segmentation
    based_at: int = 0  # the clock when the embedding was chosen
    based_on: int = 0  # how many changes of features there had been by then
    borrowed: int = 0  # the edition of the ratings' summary that it holds
    search_at: int = 0  # the clock from which other clusterings are tried again

    @classmethod
    def blank(cls, personal: bool) -> Self:
        population = Population.blank()
        if not personal:
            population.variances[PERSONAL] *= 1e-4
            population = replace(population, quirk=0.0)
        return cls(empty_embedding(), empty_encoder(), population, Segmentation.blank())

    def to_state(self) -> State:
        return {
            **vars(self),
            "embedding": embedding_state(self.embedding),
            "user_encoder": self.user_encoder._asdict(),
            "population": self.population.to_state(),
            "segmentation": self.segmentation.to_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        parts = {
            "embedding": embedding_from(state["embedding"]),
            "user_encoder": encoder_from(state["user_encoder"]),
            "population": Population(**state["population"]),
            "segmentation": Segmentation(**state["segmentation"]),
        }
        return cls(**(state | parts))
