"""From a file to layers in known units, with the checks that every gridded input gets."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from geocal.errors import InputError
from geocal.grids.frames import Extent, Frame, misses_the_region
from geocal.grids.geotiff import open_raster
from geocal.grids.netcdf import SUFFIXES, open_netcdf
from geocal.mapping.layers import BACKGROUND, ELEVATION, Layer
from geocal.pollutants import Pollutant
from geocal.settings.grids import Background

# At 20 °C and 101.3 kPa. [kg/m³]
AIR_DENSITY = 1.204
# Units with spaces and punctuation taken out. Mass units are in µg/m³, and shares in ppb.
MASS_UNITS = {
    r"(ug|micrograms?|106g)(per)?(m3|cubicmet(er|re))": 1,
    "mgm3": 1e3,
    "gm3": 1e6,
    "kgm3": 1e9,
    "kgkg1?": 1e9 * AIR_DENSITY,
    "ugkg1?": AIR_DENSITY,
}
SHARE_UNITS = {"ppbv?|nmolmol1?": 1, "ppmv?|umolmol1?": 1e3, "mole?mole?1?(dry)?|vv": 1e9}
HEIGHT_UNITS = {
    "(m|met(er|re)s?|masl|gpm)?": 1,
    "ft|f(oo|ee)t|usft|ussurveyfoot": 0.3048,
    "km": 1000,
}
HIGHEST_GROUND_M = 8900
# Files often mark holes so without declaring it.
PLACEHOLDERS = (-999, -9999, -32767, -32768, -99999)
# A background whose median is below this is in some other unit. [µg/m³]
LEAST_BACKGROUND = 0.01


@dataclass(frozen=True)
class Reader:
    """Reads the files of the layer `name`. A background's `settings` overrule its files."""

    name: str
    extent: Extent
    pollutant: Pollutant
    settings: Background | None = None

    @contextmanager
    def open(self, path: Path) -> Iterator[list[Frame]]:
        """The file's fields, which can be read while it is open."""
        variable = self.settings.variable if self.settings else None
        wanted = self.pollutant.name if self.name == BACKGROUND else self.name
        netcdf = partial(open_netcdf, variable=variable, of=wanted)
        with (netcdf if path.suffix.lower() in SUFFIXES else open_raster)(
            path, self.extent
        ) as held:
            yield [frame._replace(read=partial(self._checked, frame, path)) for frame in held]

    def _checked(self, frame: Frame, path: Path) -> Layer:
        layer = frame.read()
        values = layer.values.astype(np.float32)
        values[np.isin(values, PLACEHOLDERS) | ~(abs(values) < 1e14)] = np.nan
        layer = replace(layer, values=values)
        found = layer.sample(self.extent.places, self.extent.crs, fill=False)
        if not len(found := found[np.isfinite(found)]):
            raise misses_the_region(path)
        unit = (self.settings and self.settings.unit) or frame.unit
        if self.name == ELEVATION:
            factor = _factor(unit, HEIGHT_UNITS)
            if not factor or (highest := factor * found.max()) > HIGHEST_GROUND_M:
                seen = f"it reaches {highest:,.0f}" if factor else f"its unit is {unit!r}"
                raise InputError(f"{path} is not heights in metres: {seen}. Convert it.")
            # A sea bed is not where the air is.
            return replace(layer, values=np.maximum(factor * values, 0))
        if self.name == BACKGROUND:
            return replace(layer, values=self._to_micrograms(unit, found, path) * values)
        return layer

    def _to_micrograms(self, unit: str, values: np.ndarray, path: Path) -> float:
        pollutant = self.pollutant
        share = (_factor(unit, SHARE_UNITS) or 0) * (pollutant.per_ppb or 0)
        factor = (_factor(unit, MASS_UNITS) or share) if unit else 1
        advice = 'Give the right one with background = { files = "…", unit = "kg m-3" }.'
        if not factor:
            raise InputError(f"{path}: {pollutant.label} cannot be in the unit {unit!r}. {advice}")
        typical = factor * np.median(values[values != 0]) if values.any() else 1
        if not LEAST_BACKGROUND < typical < pollutant.highest:
            raise InputError(
                f"{path} gives about {typical:.3g} {pollutant.unit}, so its unit is wrong. {advice}"
            )
        return factor


def _factor(unit: str, known: dict[str, float]) -> float | None:
    plain = re.sub(r"[^a-z\d]", "", re.sub("[µμ]", "u", unit).replace("³", "3").lower())
    return next((factor for name, factor in known.items() if re.fullmatch(name, plain)), None)
