"""The errors that a user can cause. Each message names the cause and the way to go on."""


class StreamprefError(Exception):
    """Base class. The command line prints these without a traceback."""


class EventError(StreamprefError, ValueError):
    """An event or a query is malformed. The model is as it was before the call."""


class OptionError(StreamprefError, ValueError):
    """An option has a value that cannot be used."""


class SourceError(StreamprefError):
    """A file or a topic cannot be read as a stream of events."""


class StateError(StreamprefError):
    """A saved state cannot be written, read or continued."""
