"""Ratings: each user's polynomial over cached item factors."""

from streampref.ratings.rater import PolynomialRater

__all__ = ["PolynomialRater"]
