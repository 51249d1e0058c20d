"""Learn from Apache Kafka, each event exactly once, and send events to it."""

from streampref.kafka.consumer import Consumer
from streampref.kafka.intake import Message
from streampref.kafka.producer import produce
from streampref.kafka.settings import Connection, Settings

__all__ = ["Connection", "Consumer", "Message", "Settings", "produce"]
