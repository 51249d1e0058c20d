"""Times as options and columns write them."""

import re
from datetime import UTC, datetime


def unix_seconds(time: str | float | datetime) -> float:
    """Of an ISO time, in UTC unless it has a zone, or of Unix seconds. Raises `ValueError` for other text."""
    if isinstance(time, str):
        time = float(time) if re.fullmatch(r"\d{9,}(\.\d*)?|0", time) else datetime.fromisoformat(time)
    moment = time if isinstance(time, datetime) else datetime.fromtimestamp(time, UTC)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
