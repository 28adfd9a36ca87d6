"""Hourly air-quality maps from low-cost sensors, calibrated against regulatory stations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0.dev1"

if TYPE_CHECKING:
    from geocal.api import MappedHour, run_hour, run_hours
    from geocal.area import Area
    from geocal.calibration import GaussianGWR, GlobalLinear, pair
    from geocal.errors import GeocalError, InputError, NothingToMap, TooFewPairs
    from geocal.readings import hourly_means, read_boundary, read_readings
    from geocal.screening import locate
    from geocal.settings import FileOptions
    from geocal.simulation import simulate
    from geocal.surface import Grid, Surface, idw
    from geocal.validation import scores

__all__ = [
    "Area",
    "FileOptions",
    "GaussianGWR",
    "GeocalError",
    "GlobalLinear",
    "Grid",
    "InputError",
    "MappedHour",
    "NothingToMap",
    "Surface",
    "TooFewPairs",
    "hourly_means",
    "idw",
    "locate",
    "pair",
    "read_boundary",
    "read_readings",
    "run_hour",
    "run_hours",
    "scores",
    "simulate",
]

# Searched in this order, lightest first.
_HOMES = "errors settings validation area readings surface screening calibration simulation api"


def __getattr__(name: str) -> Any:
    """Load a public name on first use, so that `geocal --help` imports nothing heavy."""
    for home in _HOMES.split() if name in __all__ else ():
        if found := getattr(import_module(f"geocal.{home}"), name, None):
            return found
    raise AttributeError(f"module 'geocal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
