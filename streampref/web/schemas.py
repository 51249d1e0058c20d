"""The queries and their answers, as the OpenAPI description shows them.

Ids and items are checked by the models, so that they follow the same rules as in events.
"""

import json
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from streampref.choices.results import Standing, Worth
from streampref.core.limits import MAX_QUESTIONS

MAX_LISTED_ITEMS = 10_000
MAX_SHARED_ITEMS = 100
"""Shares take time that grows with the cube of this, and other queries wait."""
DEFAULT_TOP = 10

AnyId = Annotated[Any, WithJsonSchema({"type": ["string", "integer"]})]
AnyItem = Annotated[Any, WithJsonSchema({"type": ["string", "integer", "object"]})]
Flag = Annotated[bool, BeforeValidator(lambda value: value == "" or value)]
"""A bare `?recent` is true."""


def _from_json(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError('write it as JSON, such as {"device": "phone"}') from None


AnyObject = Annotated[Any, BeforeValidator(_from_json), WithJsonSchema({"type": ["object", "string"]})]
"""In a query string it is JSON text."""
Context = Annotated[AnyObject, Field(description='Features of the occasion, as in {"device": "phone"}.')]
Where = Annotated[
    AnyObject, Field(description='Keeps items by their features: {"kind": ["boots"], "price": {"max": 80}}.')
]
Top = Annotated[int, Field(ge=0, le=MAX_LISTED_ITEMS, description="How many.")]
Excluded = Annotated[list[AnyId], Field(max_length=MAX_LISTED_ITEMS, description="Ids to leave out.")]
Scores = Annotated[Flag, Field(description="False gives the bare ids.")]


class UserQuery(BaseModel):
    # A misspelt `user` must not pass for the population.
    model_config = ConfigDict(extra="forbid")

    user: AnyId = Field(None, description="Left out or unknown: the population.")


class PersonQuery(UserQuery):
    user: AnyId = Field(description="Whose data.")


class PredictQuery(UserQuery):
    a: AnyItem = Field(None, description="One side of a choice.")
    b: AnyItem = Field(None, description="The other side.")
    confidence: float = Field(0.8, description="The probability that a decision needs, from 0.5 to 1.")
    item: AnyItem = Field(None, description="In place of a and b: the item whose rating is wanted.")
    context: Context = None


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
    exclude: Excluded = []
    context: Context = None


class RecommendQuery(CandidatesQuery):
    k: Top = DEFAULT_TOP
    exclude: Excluded = []
    where: Where = None
    context: Context = None
    repeats: Flag = Field(False, description="Also offer what the user has met.")
    explore: Flag = Field(True, description="Give a trial to items that pages have said little of.")
    scores: Scores = True


class SimilarQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    item: AnyItem = Field(description="One that is not known needs its features.")
    k: Top = DEFAULT_TOP
    where: Where = None
    scores: Scores = True


class SharesQuery(UserQuery):
    items: list[AnyItem] = Field(
        min_length=1, max_length=MAX_SHARED_ITEMS, description="The items on offer together."
    )
    intervals: Flag = Field(False, description="Give each share with its 95% interval, as a finding.")
    context: Context = None


class PairsQuery(CandidatesQuery):
    k: int = Field(ge=1, le=MAX_QUESTIONS, description="How many.")


class MembershipQuery(UserQuery):
    live: Flag | None = Field(
        None, description="From the model as it is, and not from /findings. Left out: true, except in serve."
    )


class PriceQuery(UserQuery):
    price: str | None = Field(None, description="A feature that is a number. Left out: the one called price.")


class LeaderboardQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    recent: Flag = Field(False, description="Count only the votes in the window.")


class InContext(BaseModel):
    unknown_context: list[str] = Field(
        [], description="Names in context that have not been learned, and so did not count. Left out if none."
    )


class ChoicePrediction(InContext):
    probability: float = Field(description="That a wins, given no tie.")
    decision: str | None = Field(description="a or b, or null if neither is as likely as confidence.")


class RatingPrediction(InContext):
    rating: float = Field(description="For item, on the scale of the ratings learned.")


class Scored(BaseModel):
    item: AnyItem
    score: float


class Ranked(InContext):
    items: list[Scored] = Field(description="Each item with its score, best first.")


class Listed(InContext):
    items: list[Scored] | list[AnyItem] = Field(description="In order.")


class Pair(BaseModel):
    a: AnyItem = Field(description="One item to show.")
    b: AnyItem = Field(description="The other.")


class Pairs(BaseModel):
    pairs: list[Pair]


class Membership(BaseModel):
    segments: dict[str, float] = Field(description="The probability of each segment, by its label.")
    shard: int | None = Field(description="Whose labels these are. Null unless the state is sharded.")


class Shares(InContext):
    shares: list[float] = Field(description="In the order of items.")
    none: float = Field(
        description="The share that takes none of them; 0 until such a pick has been learned."
    )


class Found(BaseModel):
    events: int = Field(description="How many had been learned when this was worked out.")


class SharesWithIntervals(Found):
    shares: list[Worth] = Field(description="In the order of items.")
    none: Worth


class Leaderboard(Found):
    leaderboard: list[Standing] = Field(description="Best first.")


class PartWorths(Found):
    part_worths: dict[str, Worth]


class Importances(Found):
    importances: dict[str, Worth] = Field(description="By attribute, largest first.")


class Prices(Found):
    willingness_to_pay: dict[str, Worth]
    price: str = Field(description="The feature in whose unit they are.")


class UserExport(BaseModel):
    model_config = ConfigDict(extra="allow")

    user: AnyId
    known: bool = Field(description="Whether anything is held. docs/operations.md lists the other fields.")


class Health(BaseModel):
    healthy: bool = Field(description="If false, the status is 503.")
    problem: str | None = Field(description="What is wrong.")
    lag: int | None = Field(description="Kafka messages, or posted requests, that wait.")
    events_per_second: float | None = Field(description="Messages or posted events, in the last few seconds.")
    checkpoint_age_seconds: float | None = Field(description="Of the shard that was saved longest ago.")
    shards: list[int] = Field(description="The shards that this process answers for.")


class Refusal(BaseModel):
    detail: str
