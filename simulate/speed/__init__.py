"""Every path that users call, timed beside its peers in one run."""
