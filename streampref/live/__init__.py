"""Learning while queries are answered: all that does not depend on where the events come from."""
