"""Input past these limits is refused."""

MAX_EVENT_BYTES = 1 << 20
MAX_BODY_BYTES = 4 << 20
MAX_ID_LENGTH = 1024
"""Characters in an id, a feature's name or a feature's label."""
MAX_ALTERNATIVES = 1000
"""Items in one ranking, one pick or one page."""
MAX_CONDITIONS = 60
"""Features in one `where`."""
MAX_CATEGORIES = 100
"""Values of the column of `replay --by`."""
MAX_QUESTIONS = 1000
"""Pairs from one call of `next_pairs`."""
MAX_FEATURES = 4096
"""Features of one item or one user. An embedding, or a list of tags, is one."""
MAX_LISTED_VALUES = 16_384
"""Numbers and tags in all the lists of one set of features."""
MAX_WEIGHT = 1e6
MAX_CONTEXT_VALUES = 64
"""Numbers, labels and tags in the context of one answer or one query."""
