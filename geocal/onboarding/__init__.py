"""From a place's name or outline to a region file."""

from geocal.onboarding.start import start_region

__all__ = ["start_region"]
