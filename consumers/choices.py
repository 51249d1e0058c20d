"""Learn pairwise choices from the topic `choices`, then print the leaderboard.

STREAMPREF_KAFKA_BOOTSTRAP_SERVERS=127.0.0.1:9092 python consumers/choices.py

Any other setting can be given in the same way. Ctrl-C or SIGTERM saves and stops.
"""

import logging

from streampref.kafka import Consumer, Settings


def main() -> None:
    logging.basicConfig()
    settings = Settings.load({"topics": ["choices"], "group": "choices", "state": "state/choices"})
    consumer = Consumer(settings)
    print(consumer.run())
    with consumer.learners() as learners:  # none on a standby
        for learner in learners:
            for standing in learner.choices.leaderboard()[:10]:
                print(f"{standing.item!r}: {standing.score:.0f}")


if __name__ == "__main__":
    main()
