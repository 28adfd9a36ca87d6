"""From a place's name or outline to a region file."""

from geocal.onboarding.start import Started, start_region

__all__ = ["Started", "start_region"]
