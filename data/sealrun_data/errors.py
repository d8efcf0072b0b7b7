"""The error that every reader and downloader raises."""


class DataError(Exception):
    """A data set is missing or malformed. The message names the place and the fix."""
