"""The hourly job from Python. The command line calls the same."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import pandas as pd
from threadpoolctl import threadpool_limits

from geocal.area import Area, is_placed
from geocal.errors import GeocalError, InputError
from geocal.feeds import Clock
from geocal.mapping.grid import Grid
from geocal.mapping.hour import map_hour
from geocal.mapping.method import Method
from geocal.mapping.result import HourResult
from geocal.progress import Track, untracked
from geocal.provenance import ROLES, Provenance
from geocal.publish import OutputFolder, refresh_site, write_hour
from geocal.publish.folder import listed_in
from geocal.runner.job import Job
from geocal.runner.outcome import SCORED, Outcome
from geocal.runner.run import Run
from geocal.runner.selection import Selection, with_own_feeds
from geocal.runner.site import Site
from geocal.runner.statistics import recent_cache
from geocal.settings import Region
from geocal.settings.keywords import Regions, regions_from
from geocal.sources.dataset import Dataset
from geocal.sources.inputs import Inputs
from geocal.times import HOUR, parse_time

if TYPE_CHECKING:
    from geocal.validation import Validation

Table: TypeAlias = pd.DataFrame | str | Path
Time = str | datetime


@dataclass(frozen=True, eq=False, repr=False)
class MappedHour(HourResult):
    """An `HourResult` that can write itself, and that shows as its map in a notebook."""

    inputs: Inputs
    dataset: Dataset

    @classmethod
    def of(cls, inputs: Inputs, dataset: Dataset, start: pd.Timestamp, grid: Grid) -> Self:
        window = dataset.window(start)
        # As in a run, so that the last digits agree.
        with threadpool_limits(1):
            result = map_hour(
                window, grid, inputs.method, recent_cache(window, grid, inputs.method)
            )
        tables = {role: _with_geometry(getattr(result, role)) for role in ROLES}
        return cls(**vars(result) | tables, inputs=inputs, dataset=dataset)

    def adapt(self, area: Area | None, sources: tuple[Provenance, ...]) -> Self:
        grid = self.inputs.grid_in(area) or self.grid
        if (grid.area, sources) == (self.grid.area, self.sources):
            return self
        return self.of(self.inputs, self.dataset.under(sources), self.start, grid)

    def write(self, out: str | Path) -> Path:
        """Add this hour to an output folder, as `geocal run` would. Returns the hour's folder."""
        region = self.inputs.region
        path = write_hour(self, OutputFolder(out), region)
        refresh_site(OutputFolder(out), region)
        return path

    def scores(self) -> pd.DataFrame:
        """The errors at held-out stations: of the map, the raw sensors and the stations alone."""
        rows = {name: self.summary["scores"]["held_out"][name] for name in SCORED}
        return pd.DataFrame(rows.values(), pd.Index(rows, name="held out"))

    def _repr_html_(self) -> str:
        from geocal.publish.web import hour_map

        return hour_map(self, self.inputs.region)._repr_html_() + self.scores().round(2).to_html()


def run_hour(
    sensors: Table | None, stations: Table, hour: Time | None = None, **settings: Any
) -> MappedHour:
    """Map one hour, writing nothing. The hours before it serve as history.

    Parameters
    ----------
    sensors, stations : DataFrame, GeoDataFrame or path
        Readings in any form that `geocal run` takes. A region with no sensors has None. [µg/m³]
    hour : str or datetime, optional
        The start of the hour. By default, the latest that both tables hold.
    **settings
        The flags of `geocal run` and the keys of a region file, such as ``resolution=1000`` [m],
        ``station_stamp="end"``, ``publish_sensors=False`` or ``method={"idw_neighbours": 12}``.
        `boundary` may also be a GeoDataFrame or a geometry, and `method` an estimator.

    Raises
    ------
    InputError
        A table or a setting cannot be used.
    NothingToMap
        The hour lacks usable readings.

    Examples
    --------
    >>> from geocal import simulate
    >>> network = simulate(sensors=300, stations=20, hours=2)
    >>> result = run_hour(network.sensors, network.stations, boundary=network.boundary)
    >>> result.summary["start"], result.surface.crs
    ('2025-01-15T01:00:00Z', 'EPSG:32651')
    """
    for unused in sorted({"out", "operation"} & set(settings)):
        raise InputError(f"run_hour writes nothing, so it has no use for {unused}. Use run_hours.")
    inputs = open_inputs(None, {**settings, "sensors": sensors, "stations": stations})
    start = None if hour is None else parse_time(hour, inputs.region.timezone)
    files = inputs.read_files(inputs.sources, start, start and start + HOUR)
    dataset = inputs.dataset(files.commit(Clock()).values(), files.timezone, files.grid)
    return MappedHour.of(inputs, dataset, start or dataset.shared_hours()[-1], files.grid)


def run_hours(
    sensors: Table | None,
    stations: Table,
    out: str | Path,
    start: Time | None = None,
    end: Time | None = None,
    **settings: Any,
) -> Outcome:
    """Map every hour from `start` up to, but not including, `end` into the folder `out`.

    This is `geocal run`, and the other arguments are those of `run_hour`. The outcome lists the
    hours that were `mapped` or `unchanged`, and gives the reason for each of the `gaps`.
    """
    settings |= {"sensors": sensors, "stations": stations, "out": out}
    return run_region(None, start=start, end=end, **settings)


def run_region(
    path: str | Path | None,
    *,
    hour: Time | None = None,
    start: Time | None = None,
    end: Time | None = None,
    from_archive: bool = False,
    **settings: Any,
) -> Outcome:
    """Do what `geocal run FILE` does. The keywords are its flags, and override the file.

    Where the command would exit with status 1, the outcome has a `problem`. If `pollutant` is a
    list, the outcome's `pollutants` holds each one's own, and one that is refused while another is
    mapped is a `problem` too.
    """
    run = open_run(path, **settings)
    return run.once(*parse_span(hour, start, end, run.region.timezone), from_archive)


def validate(
    path: str | Path | None = None,
    *,
    out: str | Path | None = None,
    maps: str | Path | None = None,
    hour: Time | None = None,
    start: Time | None = None,
    end: Time | None = None,
    **settings: Any,
) -> "Validation":
    """Do what `geocal validate` does, with its flags as keywords. Only `out` is written to."""
    from geocal.validation import validate_inputs

    own = "folds", "blocks", "threshold", "from_archive", "workers", "track"
    options = {name: settings.pop(name) for name in own if name in settings}
    inputs = open_inputs(path, settings | {"out": maps}, bool(options.get("from_archive")))
    span = parse_span(hour, start, end, inputs.region.timezone)
    return validate_inputs(inputs, out, *span, **options)


def open_run(
    path: str | Path | None,
    *,
    workers: int | None = 1,
    scheduler: str | None = None,
    clock: Clock | None = None,
    track: Track = untracked,
    **settings: Any,
) -> Run:
    """The jobs that a region file and some keywords describe."""
    regions, make_inputs = _settled(path, settings)
    region, clock = regions.first, clock or Clock()
    if region.out is None:
        raise InputError("Give `out`, the folder for the maps.")
    top, listed = OutputFolder(region.out, region.private), regions.listed

    def make_job(region: Region, folder: OutputFolder) -> Job:
        inputs = make_inputs(region, folder.private / "archive")
        return Job(inputs, folder, workers, scheduler, clock, track)

    shown = list(listed)
    if top.site and regions.chosen == (top.pollutant,):
        # One folder of a site is kept up as a part of it.
        top = top.site
        shown = list(dict.fromkeys([*listed_in(top.public), *regions.chosen]))
        listed = {name: _in_folder(own, top) for name, own in listed.items()}
    elif not regions.is_site:
        return Run([make_job(region, top)])
    site = Site(top, listed[region.pollutant], Selection(listed), regions.chosen, shown)
    jobs = []
    for name in regions.chosen:
        try:
            part = top.part(name)
            jobs.append(make_job(_in_folder(with_own_feeds(name, listed), part), part))
        except (GeocalError, OSError) as error:
            site.refused[name] = error
    return Run(jobs, site)


def open_inputs(
    path: str | Path | None, settings: dict[str, Any], from_archive: bool = False
) -> Inputs:
    """One pollutant's inputs, for a call that writes nothing. In a site, its own folder's."""
    regions, make_inputs = _settled(path, settings)
    region = with_own_feeds(regions.only().pollutant, regions.listed)
    top = OutputFolder(region.out, region.private) if region.out else None
    if top and listed_in(top.public):
        region = _in_folder(region, top.part(region.pollutant))
    inputs = make_inputs(region, None)
    if not regions.is_site:
        return inputs
    if from_archive and region.out:
        archive = OutputFolder(region.out, region.private).private / "archive"
        region = Selection(regions.listed).narrowed(make_inputs(region, archive), True).region
        return make_inputs(region, None)
    return Selection(regions.listed).narrowed(inputs)


def _settled(
    path: str | Path | None, settings: dict[str, Any]
) -> tuple[Regions, Callable[[Region, Path | None], Inputs]]:
    """The regions, and what makes one's inputs with an archive.

    Python objects among the `settings` are taken out, since a region holds only text.
    """
    settings = dict(settings)
    tables = {role: settings[role] for role in ROLES if not _is_text(settings.get(role))}
    boundary = None if _is_text(settings.get("boundary")) else settings.pop("boundary")
    method = settings.pop("method") if isinstance(settings.get("method"), Method) else None
    regions = regions_from(path, settings | {role: role for role in tables})
    return regions, partial(Inputs.of, tables=tables, boundary=boundary, method=method)


def _in_folder(region: Region, folder: OutputFolder) -> Region:
    return region.model_copy(update={"out": folder.public, "private": folder.private})


def parse_span(
    hour: Time | None, start: Time | None, end: Time | None, timezone: str | None
) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    if hour and (start or end):
        raise InputError("Give `hour`, or `start` and `end`, but not both.")
    first, last = (parse_time(time, timezone) if time else None for time in (hour or start, end))
    return first, first + HOUR if hour and first else last


def _with_geometry(table: pd.DataFrame) -> pd.DataFrame:
    import geopandas

    lon, lat = table["lon"].to_numpy(dtype=float), table["lat"].to_numpy(dtype=float)
    points = geopandas.points_from_xy(lon, lat, crs="EPSG:4326")
    points[~is_placed(lon, lat)] = None
    return geopandas.GeoDataFrame(table, geometry=points)


def _is_text(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return all(map(_is_text, given))
    return given is None or isinstance(given, str | Path | int | float)
