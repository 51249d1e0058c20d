"""`POST /events`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Request, Response
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from streampref.core.limits import MAX_BODY_BYTES
from streampref.live.inbox import Inbox, OverloadedError, Post
from streampref.live.posts import RefusedError, digest
from streampref.web.guard import EVENTS_PATH
from streampref.web.responses import REFUSALS, as_json
from streampref.web.schemas import Refusal

_UPLOAD_SECONDS = 30.0
"""A client that stalls must not keep its place in the inbox."""
_EXAMPLE = [{"type": "choice", "user": "ann", "a": "tuna", "b": "eel", "choice": "a"}]
_BODY = {
    "required": True,
    "content": {"application/json": {"schema": {"type": ["object", "array"]}, "example": _EXAMPLE}},
}


class Learned(BaseModel):
    events: int = Field(description="How many the request held.")
    offset: int = Field(description="The place of the first in the journal.")


class BadEvent(Refusal):
    index: int | None = Field(None, description="The place of the first bad event in the request, from 0.")


def router(inbox: Inbox | None) -> APIRouter:
    routes = APIRouter()

    @routes.post(
        EVENTS_PATH,
        response_model=Learned,
        responses=REFUSALS | {422: {"model": BadEvent}, 429: {"model": Refusal}},
        operation_id="post_events",
        openapi_extra={"requestBody": _BODY},
        include_in_schema=inbox is not None,
    )
    async def events(
        request: Request, idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None
    ) -> Response:
        """Learn one event or an array of them: all, or none. Once answered, they survive a crash.

        A retry with the same key and body is answered as before, and is not learned again.
        """
        if inbox is None:
            raise HTTPException(404, "this service takes no events; `streampref serve --learn` does")
        key = digest(idempotency_key.encode()) if idempotency_key else None
        try:
            with inbox.room_for(_largest_size(request)):
                async with _uploading():
                    post = Post(await request.body(), key)
                inbox.put(post)
                receipt, repeated = await asyncio.wrap_future(post.answer)
        except OverloadedError as error:
            async with _uploading():  # many clients hear no answer until they have sent it all
                async for _ in request.stream():
                    pass
            raise HTTPException(429, str(error), {"Retry-After": "1"}) from None
        except RefusedError as error:
            return as_json({"detail": str(error), "index": error.index}, 422)
        response = as_json(receipt._asdict())
        if repeated:
            response.headers["Idempotent-Replayed"] = "true"
        return response

    return routes


def _largest_size(request: Request) -> int:
    headers = request.headers
    return MAX_BODY_BYTES if "transfer-encoding" in headers else int(headers.get("content-length", 0))


@asynccontextmanager
async def _uploading() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            yield
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the body did not arrive within {_UPLOAD_SECONDS:g} s") from None
