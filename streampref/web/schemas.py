"""The queries and their answers, as the OpenAPI description shows them.

Ids and items are checked by the models, so that they follow the same rules as in events.
"""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

MAX_LISTED_ITEMS = 10_000
MAX_SHARED_ITEMS = 100
"""Shares take time that grows with the cube of this, and other queries wait."""
DEFAULT_TOP = 10

AnyId = Annotated[Any, WithJsonSchema({"type": ["string", "integer"]})]
AnyItem = Annotated[Any, WithJsonSchema({"type": ["string", "integer", "object"]})]


class UserQuery(BaseModel):
    # A misspelt `user` must not pass for the population.
    model_config = ConfigDict(extra="forbid")

    user: AnyId = Field(None, description="Left out or unknown: the population.")


class PredictQuery(UserQuery):
    a: AnyItem = Field(None, description="One side of a choice.")
    b: AnyItem = Field(None, description="The other side.")
    confidence: float = Field(0.8, description="The probability that a decision needs, from 0.5 to 1.")
    item: AnyItem = Field(None, description="In place of a and b: the item whose rating is wanted.")


class CandidatesQuery(UserQuery):
    items: list[AnyItem] | None = Field(
        None, max_length=MAX_LISTED_ITEMS, description="The candidates. Left out: the whole catalogue."
    )


class RankQuery(CandidatesQuery):
    k: int | None = Field(
        None,
        ge=0,
        le=MAX_LISTED_ITEMS,
        description=f"How many. Left out: all of items, or {DEFAULT_TOP} of the catalogue.",
    )
    exclude: list[AnyId] = Field([], max_length=MAX_LISTED_ITEMS, description="Ids to leave out.")


class SharesQuery(UserQuery):
    items: list[AnyItem] = Field(
        min_length=1, max_length=MAX_SHARED_ITEMS, description="The items on offer together."
    )


class ChoicePrediction(BaseModel):
    probability: float = Field(description="That a wins, given no tie.")
    decision: str | None = Field(description="a or b, or null if neither is as likely as confidence.")


class RatingPrediction(BaseModel):
    rating: float = Field(description="For item, on the scale of the ratings learned.")


class Scored(BaseModel):
    item: AnyItem
    score: float


class Ranked(BaseModel):
    items: list[Scored] = Field(description="Each item with its score, best first.")


class Pair(BaseModel):
    a: AnyItem = Field(description="One item to show.")
    b: AnyItem = Field(description="The other.")


class Membership(BaseModel):
    segments: dict[str, float] = Field(description="The probability of each segment, by its label.")
    shard: int | None = Field(description="Whose labels these are. Null unless the state is sharded.")


class Shares(BaseModel):
    shares: list[float] = Field(description="In the order of items.")
    none: float = Field(
        description="The share that takes none of them; 0 until such a pick has been learned."
    )


class Health(BaseModel):
    healthy: bool = Field(description="If false, the status is 503.")
    problem: str | None = Field(description="What is wrong.")
    lag: int | None = Field(description="Kafka messages yet to be read.")
    events_per_second: float | None = Field(description="Kafka messages read, over the last few seconds.")
    checkpoint_age_seconds: float | None = Field(description="Of the shard that was saved longest ago.")
    shards: list[int] = Field(description="The shards that this process answers for.")


class Refusal(BaseModel):
    detail: str
