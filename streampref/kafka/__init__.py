"""Learn from Apache Kafka, each event exactly once, and send events to it."""

from streampref.kafka.consumer import Consumer
from streampref.kafka.producer import produce
from streampref.kafka.resending import resend
from streampref.kafka.settings import Connection, Settings
from streampref.kafka.transforms import Message

__all__ = ["Connection", "Consumer", "Message", "Settings", "produce", "resend"]
