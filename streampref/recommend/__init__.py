"""What to show now: what a user is likely to take up and to like, with a trial for what is new."""

from streampref.recommend.recommender import Recommender

__all__ = ["Recommender"]
