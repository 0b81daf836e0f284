"""The error for work that was well asked for, but could not be done."""


class SearchFailed(Exception):
    """A search or a rerun cannot go on. What a search had finished is in its record."""
