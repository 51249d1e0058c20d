"""Learning while queries are answered: what all sources share, and the receiver of posted events."""
