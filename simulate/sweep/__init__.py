"""Simulated designs with a known truth, on which the choice model meets pooled and per-user logit."""
