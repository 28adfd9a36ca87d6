"""Moved to `geocal.period`. This goes once the reports import from there."""

from geocal.period.maps import *  # noqa: F403
