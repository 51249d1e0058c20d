"""Tables as events: find the header, split the rows, then read them in the header's layout."""
