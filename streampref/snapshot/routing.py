"""Which shard holds a user."""

from dataclasses import dataclass

from streampref.core.types import Id


@dataclass(frozen=True)
class Routing:
    """Kafka puts a key in partition `murmur2(key) % partitions`; its shard is `partition % shards`.

    Where the shards divide the partitions, that is `murmur2(key) % shards` whatever their number.
    Two topics with equal routings therefore send each user to the same shard.
    """

    shards: int = 1
    modulus: int = 1

    @classmethod
    def of_topic(cls, shards: int, partitions: int) -> "Routing":
        return cls(shards, partitions if partitions % shards else shards)

    def shard_of(self, user: Id | None) -> int:
        """The shard of a user's events. Shard 0 answers for the population."""
        if user is None or self.shards == 1:
            return 0
        from kafka.partitioner import murmur2  # slow to import, and a single model never needs it

        return (murmur2(message_key(user)) & 0x7FFFFFFF) % self.modulus % self.shards


def message_key(user: Id) -> bytes:
    return str(user).encode(errors="backslashreplace")
