"""One stream of typed events into both estimators: route each event, score it, then learn it."""

from streampref.learner.learner import Learner, combined_summary

__all__ = ["Learner", "combined_summary"]
