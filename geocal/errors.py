"""Errors that geocal raises on purpose. Each message names the cause and the remedy."""


class GeocalError(Exception):
    """Root of every error that is shown to users without a traceback."""

    exit_status = 1


class InputError(GeocalError):
    """A file, flag or setting cannot be used as given."""

    exit_status = 2


class NothingToMap(GeocalError):
    """An hour lacks the readings that a map needs. The message is the gap's reason."""


class TooFewPairs(NothingToMap):
    """Too few stations have a sensor near enough to fit a calibration."""
