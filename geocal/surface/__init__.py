"""From calibrated points to a grid of values."""

from geocal.surface.grid import Grid, Surface
from geocal.surface.idw import idw

__all__ = ["Grid", "Surface", "idw"]
