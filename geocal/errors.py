"""Errors that geocal raises on purpose. Each message names the cause and the remedy."""


class GeocalError(Exception):
    """The base of every error that geocal raises on purpose.

    Its message gives the cause and the remedy. It names keywords in backticks, which the command
    line shows as flags.
    """

    exit_status = 1


class InputError(GeocalError):
    """A file, flag or setting cannot be used as given. A command ends with status 2."""

    exit_status = 2


class PollutantAbsent(InputError):
    """A source lacks the pollutant. It may have another."""


class NothingToMap(GeocalError):
    """An hour lacks the readings that a map needs. The message is the gap's reason."""


class TooFewPairs(NothingToMap):
    """Too few stations have a sensor near enough to fit a calibration."""

    @classmethod
    def none_in_reach(cls) -> "TooFewPairs":
        return cls(
            "Found 0 stations with a sensor in reach; a calibration needs at least 1. "
            "Check the positions, or raise method.reach_m."
        )
