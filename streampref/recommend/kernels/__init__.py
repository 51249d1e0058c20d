"""The compiled parts of the recommender."""
