"""What streampref claims beyond its prequential scores."""
