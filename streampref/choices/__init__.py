"""Gaussian-process utilities learned from choices."""

from streampref.choices.estimators import GPPref, HPref
from streampref.choices.results import Segment, Standing, UserWorths, Worth

__all__ = ["GPPref", "HPref", "Segment", "Standing", "UserWorths", "Worth"]
