"""The catalogue, item features and the SVD factor cache."""
