"""From a file to layers in known units, with the checks that every gridded input gets."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from geocal import __version__
from geocal.errors import InputError
from geocal.grids.fields import Convert, Extent, Field, misses_the_region
from geocal.grids.netcdf import SUFFIXES, open_netcdf
from geocal.grids.rasters import open_raster
from geocal.grids.series import ALWAYS, by_time, is_pattern, matching
from geocal.mapping.layers import BACKGROUND, ELEVATION, Layer
from geocal.pollutants import Pollutant
from geocal.settings.grids import Background, GridFile
from geocal.storage import sha256

# At 20 °C and 101.3 kPa. [kg/m³]
AIR_DENSITY = 1.204
# Units with spaces and punctuation taken out. Mass units are in µg/m³, and shares in ppb.
MASS_UNITS = {
    r"((ug|micrograms?|106g)(per)?(m3|cubicmet(er|re)))?": 1,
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
# A background whose median is below this is in some other unit. [µg/m³]
LEAST_BACKGROUND = 0.01
# Models dip a little below zero. From here down, a number marks a hole. [µg/m³]
NEGATIVE_FILL = -1


@dataclass(frozen=True)
class Reader:
    """Reads the files of the layer `name`. Its `settings` overrule what the files say."""

    name: str
    extent: Extent
    pollutant: Pollutant
    settings: GridFile

    @property
    def is_series(self) -> bool:
        return self.name == BACKGROUND and is_pattern(self.settings.files)

    @property
    def timeless_key(self) -> str:
        """That of a field which serves every hour."""
        return ALWAYS if self.name == BACKGROUND else self.name

    @property
    def paths(self) -> list[Path]:
        return matching(self.settings.files) if self.is_series else [Path(self.settings.files)]

    def mark(self, path: Path) -> str:
        """Changes whenever reading the file again could give something else."""
        if not path.is_file():
            raise InputError(f"The {self.name} grid {path} does not exist. Check the path.")
        extent = self.extent
        status = path.stat()
        file = str(path), status.st_size, status.st_mtime_ns
        settings = self.settings.model_dump(exclude={"attribution"})
        parts = __version__, file, settings, extent.crs, extent.box.bounds, extent.pixels
        return sha256(repr(parts))[:12]

    @contextmanager
    def open(self, path: Path) -> Iterator[dict[str, Field]]:
        """The file's fields by key, which can be given to `read` while it is open."""
        settings = self.settings
        wanted = self.pollutant.name if self.name == BACKGROUND else self.name
        open_file = open_netcdf if path.suffix.lower() in SUFFIXES else open_raster
        with open_file(path, self.extent, settings.variable, wanted) as fields:
            if isinstance(settings, Background):
                yield by_time(fields, path, settings)
            else:
                yield {self.name: fields[0]}

    def read(self, field: Field, path: Path) -> Layer:
        """Heights in metres, a background in µg/m³, or a covariate as it is. Holes are NaN."""
        unit = self.settings.unit or field.unit
        if self.name == ELEVATION:
            return self._heights(field, unit, path)
        if self.name == BACKGROUND:
            return self._concentrations(field, unit, path)
        return self._layer(field, np.asarray, path)[0]

    def _layer(self, field: Field, convert: Convert, path: Path) -> tuple[Layer, np.ndarray]:
        """The layer, and a sample of its values in the region."""
        layer = field.read(convert)
        layer = replace(layer, values=layer.values.astype(np.float32))
        sample = layer.sample(self.extent.places, self.extent.crs, fill=False)
        if np.isnan(sample).all():
            raise misses_the_region(path)
        return layer, sample[~np.isnan(sample)]

    def _heights(self, field: Field, unit: str, path: Path) -> Layer:
        advice = 'State the unit with elevation = { files = "…", unit = "km" }, or "m" or "ft".'
        factor = _factor(unit, HEIGHT_UNITS)
        if not factor:
            raise InputError(f"{path} is not heights in metres: its unit is {unit!r}. {advice}")
        # A sea bed is not where the air is.
        layer, _ = self._layer(field, lambda values: np.maximum(factor * values, 0), path)
        highest = np.nanmax(layer.values)
        if highest > HIGHEST_GROUND_M:
            raise InputError(
                f"{path} is not heights in metres: it reaches {highest:,.0f}. {advice}"
            )
        if not unit and 0 < highest < HIGHEST_GROUND_M / 1000:
            raise InputError(
                f"{path} reaches only {highest:.2g}, so its heights may be kilometres. {advice}"
            )
        return layer

    def _concentrations(self, field: Field, unit: str, path: Path) -> Layer:
        pollutant = self.pollutant
        advice = 'Give the right one with background = { files = "…", unit = "kg m-3" }.'
        factor = _factor(unit, MASS_UNITS) or _factor(unit, SHARE_UNITS) * (pollutant.per_ppb or 0)
        if not factor:
            raise InputError(f"{path}: {pollutant.label} cannot be in the unit {unit!r}. {advice}")

        def convert(values: np.ndarray) -> np.ndarray:
            values = factor * values.astype(float)
            return np.where((values > NEGATIVE_FILL) & (values < pollutant.highest), values, np.nan)

        layer, sample = self._layer(field, convert, path)
        typical = np.median(sample[sample != 0]) if sample.any() else 1
        # Of values that are far too large, those that are left lie near the top of the range.
        if not LEAST_BACKGROUND < typical < pollutant.highest / 2:
            raise InputError(
                f"{path} gives about {typical:.3g} {pollutant.unit}, so its unit is wrong. {advice}"
            )
        return layer


def _factor(unit: str, known: dict[str, float]) -> float:
    """The unit's size, or 0 if it is not among those `known`."""
    plain = re.sub(r"[^a-z\d]", "", re.sub("[µμ]", "u", unit).replace("³", "3").lower())
    return next((factor for name, factor in known.items() if re.fullmatch(name, plain)), 0)
