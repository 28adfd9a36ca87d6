"""The hourly job from Python. The command line calls the same."""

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
Location = str | Path | None
Time = str | datetime | None


@dataclass(frozen=True, eq=False, repr=False)
class MappedHour(HourResult):
    """One mapped hour, as `run_hour` returns it. In a notebook it shows as its map and scores.

    Attributes
    ----------
    start : pandas.Timestamp
        The start of the hour, in UTC.
    surface, low, high : Surface
        The estimate, and the ends of its 90% interval. [µg/m³]
    raw_surface : Surface
        The same interpolation of the uncalibrated sensors. [µg/m³]
    sensors, stations : geopandas.GeoDataFrame
        The tables of docs/outputs.md#tables. Here the pollutant's column is `value`, and the others
        lack its prefix. Where positions are rounded, `exact_lon` and `exact_lat` hold the true
        ones.
    summary : dict
        What `summary.json` holds.
    """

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
        """Add this hour to the output folder `out`, as `geocal run` would, and return its path."""
        region = self.inputs.region
        path = write_hour(self, OutputFolder(out), region)
        refresh_site(OutputFolder(out), region)
        return path

    def scores(self) -> pd.DataFrame:
        """The errors at held-out stations.

        Returns
        -------
        pandas.DataFrame
            A row for the map and for each rival, with `n`, `rmse`, `mae`, `bias` [µg/m³] and `r2`.
        """
        rows = {name: self.summary["scores"]["held_out"][name] for name in SCORED}
        return pd.DataFrame(rows.values(), pd.Index(rows, name="held out"))

    def _repr_html_(self) -> str:
        from geocal.publish.web import hour_map

        return hour_map(self, self.inputs.region)._repr_html_() + self.scores().round(2).to_html()


def run_hour(
    sensors: Table | None, stations: Table, hour: Time = None, **settings: Any
) -> MappedHour:
    """Map one hour, writing nothing. The hours before it serve as history.

    Parameters
    ----------
    sensors, stations : DataFrame, GeoDataFrame or path
        Readings in any form that `geocal run` takes. A region with no sensors has None. [µg/m³]
    hour : str or datetime, optional
        The start of the hour. By default, the latest that both tables hold.
    **settings
        The keys of a region file, and the flags of `geocal run` with underscores for hyphens.

    Other Parameters
    ----------------
    boundary : path, GeoDataFrame, geometry or (west, south, east, north)
        Where to map. By default the instruments' extent. [degrees]
    resolution : float
        The side of a cell. By default 2000. [m]
    crs : str
        A projected CRS, such as "EPSG:3826". By default one that fits the region.
    pollutant : str
        "pm25" (the default), "pm10", "no2" or "o3".
    timezone : str
        The clock that hours follow, and the zone of times with no offset.
    method : str, dict or estimator
        "auto" (the default), "paper" or "kriging"; the keys of `[method]`, such as
        ``{"name": "paper", "idw_neighbours": 12}``; or an estimator such as `SensorFusion`.
    elevation, background : path
        A raster of heights [m], and a model's or a satellite's field of the pollutant.
    covariates : dict
        Rasters of roads, people or land use, by name.
    stamp, date_order, columns, unit, missing
        How to read the tables, as are the other keywords of `FileOptions`. For one table alone,
        put `sensor_` or `station_` in front, as in ``station_stamp="end"``.
    exclude, keep : list
        The ids of instruments to leave out, and of those that screening may not leave out. They
        take the same prefixes.
    sensor_type, first_step, kappa, model, site_types
        As in a region file's sources.
    publish_sensors, round_positions, pseudonyms : bool
        Whether single sensors are public, at rounded positions, and under pseudonyms.
    name, simulated, licence, products, private, map
        As in a region file. They decide what `MappedHour.write` writes.

    Returns
    -------
    MappedHour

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
    start: Time = None,
    end: Time = None,
    **settings: Any,
) -> Outcome:
    """Map every hour from `start` up to, but not including, `end` into the folder `out`.

    This is `geocal run` without a region file.

    Parameters
    ----------
    sensors, stations : DataFrame, GeoDataFrame or path
        As in `run_hour`. [µg/m³]
    out : path
        The output folder, which may be made public.
    start, end : str or datetime, optional
        With no offset, they are in `timezone`. By default, all the hours that the tables hold.
    **settings
        Those of `run_hour`, such as `boundary`, `resolution`, `method` and `station_stamp`, and
        those of `run_region`: `hour`, `from_archive`, `workers`, `scheduler` and `track`.

    Returns
    -------
    Outcome
        It lists the hours that were `mapped` or `unchanged`, and why each of the `gaps` has no map.

    Examples
    --------
    >>> from geocal import simulate
    >>> network = simulate(sensors=60, stations=8, hours=2)
    >>> len(run_hours(network.sensors, network.stations, "two-hours", resolution=20_000).mapped)
    2
    """
    settings |= {"sensors": sensors, "stations": stations, "out": out}
    return run_region(None, start=start, end=end, **settings)


def run_region(
    path: Location,
    *,
    hour: Time = None,
    start: Time = None,
    end: Time = None,
    from_archive: bool = False,
    **settings: Any,
) -> Outcome:
    """Do what `geocal run FILE` does: read the region's sources, and map the hours that are due.

    Parameters
    ----------
    path : path
        The region file.
    hour : str or datetime, optional
        The start of the only hour to map.
    start, end : str or datetime, optional
        The first hour to map, and the first not to. With no offset, they are in the region's zone.
    from_archive : bool
        Whether to read the archive, and neither the files nor the feeds.
    **settings
        They override the file: `sensors`, `stations`, any of `run_hour`'s, such as `boundary`,
        `resolution` and `method`, and those below.

    Other Parameters
    ----------------
    out : path
        The output folder. It is needed if the file names none.
    pollutant : str or list of str
        A list makes a site, with a folder for each. One name chooses from the file's list.
    operation, alerts
        As the file's `[operation]` table and its list of `[[alerts]]`.
    workers : int or None
        How many processes map the hours. By default 1. None takes 2 for a day or more, as the
        command does. A script that uses several needs ``if __name__ == "__main__":``.
    scheduler : str
        The address of a Dask cluster to map on.
    track : callable
        Shows progress, as `rich.progress.track` does.

    Returns
    -------
    Outcome
        Where the command would exit with status 1, it has a `problem`. In a site, its `pollutants`
        holds each one's own, and one that is refused while another is mapped is a `problem` too.

    Raises
    ------
    InputError
        The file, a setting or a table cannot be used.

    Examples
    --------
    >>> outcome = run_region("region.toml", hour="2025-01-15T08:00Z", out="one-hour")
    >>> len(outcome.mapped), outcome.problem
    (1, None)
    """
    run = open_run(path, **settings)
    return run.once(*parse_span(run.region.timezone, hour, start, end), from_archive)


def validate(
    path: Location = None,
    *,
    out: Location = None,
    maps: Location = None,
    hour: Time = None,
    start: Time = None,
    end: Time = None,
    **settings: Any,
) -> "Validation":
    """Test the maps at hidden stations, against the stations alone and the raw sensors.

    This is `geocal validate`. Only `out` is written to.

    Parameters
    ----------
    path : path, optional
        A region file. Without one, give `sensors` and `stations`.
    out : path, optional
        The folder for validation.html, scores.csv and predictions.csv.
    maps : path, optional
        The output folder of `geocal run`. By default the region's.
    hour, start, end : str or datetime, optional
        As in `run_region`.
    **settings
        `sensors`, `stations`, any of `run_hour`'s, and those below.

    Other Parameters
    ----------------
    folds : int
        How many groups of stations are hidden in turn. By default 5.
    blocks : bool
        Whether neighbouring stations are hidden together, which is a harder test.
    threshold : float
        The level for hits and false alarms. By default 15 for PM2.5, 45 for PM10, 25 for NO₂ and
        100 for O₃. [µg/m³]
    from_archive, workers, track
        As in `run_region`.
    method : str or estimator
        The method that the verdict is about, which may be your own.

    Returns
    -------
    Validation

    Examples
    --------
    >>> found = validate("region.toml", hour="2025-01-15T00:00Z", folds=2)
    >>> "auto" in found.overall().index
    True
    """
    from geocal.validation import validate_inputs

    own = "folds", "blocks", "threshold", "from_archive", "workers", "track"
    options = {name: settings.pop(name) for name in own if name in settings}
    inputs = open_inputs(path, settings | {"out": maps}, bool(options.get("from_archive")))
    span = parse_span(inputs.region.timezone, hour, start, end)
    return validate_inputs(inputs, out, *span, **options)


def open_run(
    path: Location,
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


def open_inputs(path: Location, settings: dict[str, Any], from_archive: bool = False) -> Inputs:
    """One pollutant's inputs, for a call that writes nothing. In a site, its own folder's."""
    regions, make_inputs = _settled(path, settings)
    region = with_own_feeds(regions.only().pollutant, regions.listed)
    folder = OutputFolder(region.out, region.private) if region.out else None
    if folder and listed_in(folder.public):
        folder = folder.part(region.pollutant)
        region = _in_folder(region, folder)
    if not regions.is_site:
        return make_inputs(region)
    selection = Selection(regions.listed)
    if from_archive and folder:
        archived = make_inputs(region, folder.private / "archive")
        return make_inputs(selection.narrowed(archived, from_archive).region)
    return selection.narrowed(make_inputs(region))


def _settled(path: Location, settings: dict[str, Any]) -> tuple[Regions, partial[Inputs]]:
    """The regions, and what makes one's inputs, given any archive.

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
    timezone: str | None, hour: Time = None, start: Time = None, end: Time = None
) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    """The start of the first hour to map and of the first not to, in UTC. None is no limit."""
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
