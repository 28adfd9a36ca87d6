"""Moved to `geocal.period`. This goes once the reports import from there."""

from geocal.period.exposure import *  # noqa: F403
