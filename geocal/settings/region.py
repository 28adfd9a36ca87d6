"""Everything that describes one mapped region, and the TOML file that holds it."""

import re
import tomllib
from itertools import permutations
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from geocal.errors import InputError
from geocal.pollutants import POLLUTANTS, PollutantName
from geocal.provenance import ROLES
from geocal.scales import Scale
from geocal.settings.alerts import Alert
from geocal.settings.base import Settings, TimeZone, split
from geocal.settings.grids import Background, Covariates, GridFile
from geocal.settings.method import MethodSettings
from geocal.settings.sources import ROLE_KEYS, FeedSource, Sources, source_tables
from geocal.settings.webmap import MapSettings, scale_for

Product = Literal["raster", "points", "map", "catalog", "polygons", "coefficients"]

FORMAT = 1
LARGEST_FILE_BYTES = 5_000_000
# The keys whose paths are relative to the region file, each after those of its tables.
PATH_KEY = re.compile(
    r"boundary|out|private|map\.(places|words\.[^.]+)"
    r"|(sensors|stations)\.(files|positions|model)"
    r"|(elevation|background|covariates\.[^.]+)(\.files)?"
)
# The first steps that are not for every pollutant.
CORRECTS = {"epa": ("pm25",), "kohler": ("pm25", "pm10")}


def _not_yes_or_no(given: Any) -> Any:
    """`keep_maps_days = true` would otherwise mean one day, and delete the rest."""
    if isinstance(given, bool):
        raise ValueError("give a number, or leave the key out")
    return given


_NUMBER = BeforeValidator(_not_yes_or_no)


class OperationSettings(Settings):
    """The `[operation]` table of a region file.

    Only a run with no `--start`, `--end` or `--hour` deletes. It spares the newest map, and the
    readings of the last seven days and their window. Days count back from the newest polled
    reading, or the previous run, so a clock that is far ahead deletes nothing more. Your own files
    in a deleted hour move to `hours/HOUR.kept/`.

    Attributes
    ----------
    wait_hours : float
        How long after an hour's end its stations are waited for. Late feeds raise the default.
    keep_readings_days, keep_maps_days : int or None
        Older readings and model fields, or older maps, are deleted. By default all are kept.
    """

    wait_hours: float = Field(default=2, ge=0, le=72)
    keep_readings_days: Annotated[int | None, _NUMBER] = Field(default=None, ge=1, le=36_500)
    keep_maps_days: Annotated[int | None, _NUMBER] = Field(default=None, ge=1, le=36_500)


class Region(Settings):
    """A region's settings: the top-level keys of its file, after any flags have overridden them.

    Attributes
    ----------
    format : int
        The version of the file's layout. A newer one is refused.
    name : str
        The title of the maps.
    boundary : path or str, optional
        A vector file, or ``[west, south, east, north]`` in degrees. Feeds need one. By default it
        is the instruments' extent, and a folder keeps that of its first maps.
    boundary_attribution : str
        The outline's credit, shown on the maps.
    timezone : str, optional
        The clock that hours follow, and the zone of times with no offset, such as Asia/Taipei.
        Without it, hours start at a quarter or half past if all the stations' times do.
    crs : str, optional
        The rasters' CRS, projected and in metres. By default a UTM zone, or an equal-area
        projection for a wide region.
    resolution : float
        The side of a cell. [m]
    pollutant : {"pm25", "pm10", "no2", "o3"}
        A region file may list several, which makes a site with a folder for each.
    simulated : bool
        Whether every output is labelled as simulated.
    licence : str
        The maps' licence in the catalogue, as an SPDX id such as CC-BY-4.0. Check that your
        sources' terms allow it. Each item keeps the licence that it was written under. An
        expression of several ids becomes `other`, with its text in `geocal:licence`.
    out : path, optional
        The output folder, which may be made public.
    private : path, optional
        The folder for the archive and all else that must not be served. By default `out` with
        ".private" added.
    products : tuple of str
        Any of raster, points, map, catalog, polygons and coefficients.
    sensors, stations : tuple of FileSource or FeedSource
        The `[[sensors]]` and `[[stations]]` tables, each of which is a source.
    elevation : GridFile, optional
        A raster of heights. [m]
    background : Background, optional
        A model's or a satellite's field of the pollutant.
    covariates : dict
        Rasters of roads, people or land use, by name.
    method : MethodSettings
        The `[method]` table, or only the method's name.
    map : MapSettings
        The `[map]` table.
    alerts : tuple of Alert
        The `[[alerts]]` tables.
    operation : OperationSettings
        The `[operation]` table.

    Examples
    --------
    >>> Region(timezone="Europe/Warsaw", products="raster,map").scale.name
    'European Air Quality Index (2024)'
    """

    format: int = FORMAT
    name: str = ""
    boundary: Path | str | None = None
    boundary_attribution: str = ""
    timezone: TimeZone | None = None
    crs: str | None = None
    resolution: Annotated[float, _NUMBER] = Field(default=2000, gt=0, le=1_000_000)
    pollutant: PollutantName = "pm25"
    simulated: bool = False
    licence: str = Field(default="other", pattern=r"^[\w.+() -]+$")
    out: Path | None = None
    private: Path | None = None
    products: Annotated[tuple[Product, ...], BeforeValidator(split)] = Field(
        default=("raster", "points", "map", "catalog"), min_length=1
    )
    sensors: Sources = ()
    stations: Sources = ()
    elevation: GridFile | None = None
    background: Background | None = None
    covariates: Covariates = Field(default_factory=dict)
    method: MethodSettings = MethodSettings()
    map: MapSettings = MapSettings()
    alerts: tuple[Alert, ...] = ()
    operation: OperationSettings = OperationSettings()

    @property
    def scale(self) -> Scale:
        """The colour scale of its maps."""
        return scale_for(self.map, POLLUTANTS[self.pollutant], self.timezone)

    @property
    def has_feeds(self) -> bool:
        return any(isinstance(source, FeedSource) for source in (*self.sensors, *self.stations))

    @property
    def has_grids(self) -> bool:
        return bool(self.elevation or self.background or self.covariates)

    @property
    def static_grids(self) -> dict[str, GridFile]:
        """The elevation and the covariates, by name."""
        elevation = {"elevation": self.elevation} if self.elevation else {}
        return elevation | dict(sorted(self.covariates.items()))

    @property
    def credits(self) -> list[str]:
        """The attributions of the outline and of the gridded inputs."""
        grids = filter(None, [*self.static_grids.values(), self.background])
        given = [self.boundary_attribution, *(grid.attribution for grid in grids)]
        return list(dict.fromkeys(filter(None, given)))

    def with_own_sources(self) -> Self:
        """Without the sources that are stated to be for other pollutants."""
        own = {
            str(role): tuple(s for s in getattr(self, role) if s.serves(self.pollutant))
            for role in ROLES
        }
        return self.model_copy(update=own)

    @model_validator(mode="before")
    @classmethod
    def _known_format(cls, given: Any) -> Any:
        stated = given.get("format") if isinstance(given, dict) else None
        if isinstance(stated, int) and stated > FORMAT:
            raise ValueError(f"format is {stated}, and this geocal reads {FORMAT}. Upgrade geocal")
        return given

    @field_validator("boundary", mode="before")
    @classmethod
    def _box_as_text(cls, given: Any) -> Any:
        return ",".join(map(str, given)) if isinstance(given, list | tuple) else given

    @field_validator("crs", mode="before")
    @classmethod
    def _bare_code(cls, given: Any) -> Any:
        return f"EPSG:{given}" if str(given).isdigit() else given

    @field_validator("method", mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _alerts_fit(self) -> Self:
        if self.alerts and "raster" not in self.products:
            raise ValueError("alerts: they read the rasters, so keep raster among the products")
        for alert in self.alerts:
            if alert.pollutant not in (None, self.pollutant):
                raise ValueError(f"alerts: {alert.pollutant} is not among the pollutants mapped")
            alert.level(self.scale)
        return self

    @model_validator(mode="after")
    def _sources_fit(self) -> Self:
        taken = set()
        for role, other in permutations(ROLES):
            for number, source in enumerate(getattr(self, role)):
                where = f"{role}.{number}"
                for key in sorted(source.model_fields_set.intersection(ROLE_KEYS[other])):
                    raise ValueError(f"{where}.{key}: this is not a setting of {role}")
                if source.name.casefold() in taken:
                    raise ValueError(f"{where}.name: two sources are {source.name!r}; rename one")
                taken.add(source.name.casefold())
                fit_for = CORRECTS.get(source.first_step)
                if fit_for and source.serves(self.pollutant) and self.pollutant not in fit_for:
                    raise ValueError(
                        f"{where}.first_step: {source.first_step} corrects "
                        f"{' and '.join(fit_for)}, not {self.pollutant}"
                    )
        if self.has_feeds and self.boundary is None:
            raise ValueError("boundary: feeds need one; give a file, or [west, south, east, north]")
        return self


def region_values(path: Path) -> dict[str, Any]:
    """A region file's keys, not yet checked, with its paths made independent of where one is."""
    if not path.is_file():
        raise InputError(f"The region file {path} does not exist. Check the path.")
    if path.stat().st_size > LARGEST_FILE_BYTES:
        raise InputError(f"{path} is too large for a region file. Readings go after `sensors`.")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, and a path with "
            "backslashes in single ones."
        ) from None
    for role in values.keys() & ROLES:
        values[role] = source_tables(values[role])
    return {key: _anchored(value, key, path.parent) for key, value in values.items()}


def _anchored(value: Any, key: str, home: Path) -> Any:
    """The value of a dotted `key`, with any paths in it taken from the folder `home`."""
    if isinstance(value, dict):
        return {name: _anchored(each, f"{key}.{name}", home) for name, each in value.items()}
    if isinstance(value, list):
        return [_anchored(each, key, home) for each in value]
    if not (isinstance(value, str) and PATH_KEY.fullmatch(key)):
        return value
    is_box = key == "boundary" and re.fullmatch(r"[-+\d.,\s]+", value)
    return value if is_box or "://" in value else str(home / Path(value).expanduser())
