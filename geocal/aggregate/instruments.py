"""Moved to `geocal.period`. This goes once the reports import from there."""

from geocal.period.instruments import *  # noqa: F403
