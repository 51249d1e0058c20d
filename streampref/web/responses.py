"""What every JSON route answers with."""

import json
from typing import Any

from fastapi import Response

from streampref.web.schemas import Refusal

REFUSALS: dict[int | str, Any] = {422: {"model": Refusal}, 503: {"model": Refusal}}


def as_json(content: Any, status: int = 200) -> Response:
    """Escaped to ASCII, because an id may hold a lone surrogate, which UTF-8 cannot."""
    return Response(json.dumps(content, allow_nan=False), status, media_type="application/json")
