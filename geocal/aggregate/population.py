"""Moved to `geocal.period`. This goes once the reports import from there."""

from geocal.period.population import *  # noqa: F403
