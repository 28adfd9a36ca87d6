"""Hourly air-quality maps from low-cost sensors, calibrated against regulatory stations."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `geocal --help` imports nothing heavy.
_HOMES = {
    "GaussianGWR": "geocal.calibration",
    "GeocalError": "geocal.errors",
    "GlobalLinear": "geocal.calibration",
    "run_hour": "geocal.api",
    "simulate": "geocal.simulation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'geocal' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
