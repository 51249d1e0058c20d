"""Memory, rate and stalls on very large streams and on awkward ones."""
