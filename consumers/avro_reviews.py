"""Learn ratings from the topic `reviews`, whose messages are Avro with their schemas in a registry.

pip install fastavro
STREAMPREF_KAFKA_BOOTSTRAP_SERVERS=127.0.0.1:9092 SCHEMA_REGISTRY_URL=http://127.0.0.1:8081 \
    python consumers/avro_reviews.py

`streampref consume --transform consumers.avro_reviews:to_event` uses the same function. For a registry with
a password, set SCHEMA_REGISTRY_LOGIN to USER:PASSWORD.
"""

import base64
import io
import json
import logging
import os
from functools import cache
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import fastavro

from streampref import EventError
from streampref.kafka import Consumer, Message, Settings

REGISTRY = os.environ["SCHEMA_REGISTRY_URL"].rstrip("/")
NO_SUCH_SCHEMA = 40403


@cache
def schema_of(number: int) -> Any:
    """Only the registry's word that it has no such schema rejects a message. Any other failure waits."""
    request = Request(f"{REGISTRY}/schemas/ids/{number}")
    if login := os.environ.get("SCHEMA_REGISTRY_LOGIN"):
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    try:
        with urlopen(request, timeout=3) as response:
            schema = json.load(response)["schema"]
    except Exception as error:
        if isinstance(error, HTTPError) and str(NO_SUCH_SCHEMA).encode() in error.read():
            raise EventError(f"the registry has no schema {number}") from None
        raise ConnectionError(f"the schema registry failed: {error!r}") from None
    return fastavro.parse_schema(json.loads(schema))


def to_event(message: Message) -> dict[str, Any]:
    """Confluent's wire format: a zero byte, the schema's number in four bytes, then the record."""
    if len(message) < 5 or message[0] != 0:
        raise EventError("the message does not begin with the number of a schema")
    review: Any = fastavro.schemaless_reader(io.BytesIO(message[5:]), schema_of(int.from_bytes(message[1:5])))
    return {
        "type": "rating",
        "user": review["customer"],
        "item": review["sku"],
        "rating": review["stars"],
        "timestamp": message.timestamp,
    }


def main() -> None:
    logging.basicConfig()
    settings = Settings.load({"topics": ["reviews"], "group": "avro-reviews", "state": "state/avro-reviews"})
    print(Consumer(settings, transform=to_event).run())


if __name__ == "__main__":
    main()
