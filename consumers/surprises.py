"""Learn choices and ratings from the topic `events`, and print those that the model did not expect.

STREAMPREF_KAFKA_BOOTSTRAP_SERVERS=127.0.0.1:9092 python consumers/surprises.py
"""

import logging
from typing import Any

from streampref.events import Choice, Event, Rating
from streampref.kafka import Consumer, Settings

UNLIKELY = 0.1
FAR_OFF = 2.0


def report_surprise(event: Event, prediction: Any) -> None:
    """After a crash, this is called again for the events since the last checkpoint."""
    match event:
        case Choice(choice="a" | "b" as winner):
            chance = prediction if winner == "a" else 1 - prediction
            if chance < UNLIKELY:
                print(f"{event.user!r} chose {getattr(event, winner)!r}, which had a chance of {chance:.0%}")
        case Rating(rating=rating) if abs(rating - prediction) > FAR_OFF:
            print(f"{event.user!r} rated {event.item!r} {rating:g}, not {prediction:.1f}")


def main() -> None:
    logging.basicConfig()
    settings = Settings.load({"topics": ["events"], "group": "surprises", "state": "state/surprises"})
    print(Consumer(settings, callback=report_surprise).run())


if __name__ == "__main__":
    main()
