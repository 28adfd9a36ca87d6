"""Everything that describes one mapped region."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from geocal.pollutants import PollutantName
from geocal.settings.base import Settings, TimeZone
from geocal.settings.method import MethodSettings
from geocal.settings.webmap import MapSettings

Product = Literal["raster", "points", "map", "catalog", "polygons", "coefficients"]


class Region(Settings):
    """A region file, after the flags have overridden it."""

    name: str = ""
    boundary: Path | str | None = None
    timezone: TimeZone | None = None
    crs: str | None = None
    resolution: float = Field(default=2000, gt=0)
    pollutant: PollutantName = "pm25"
    simulated: bool = False
    products: tuple[Product, ...] = ("raster", "points", "map", "catalog")
    method: MethodSettings = MethodSettings()
    map: MapSettings = MapSettings()
