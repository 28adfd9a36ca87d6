"""A simulated network whose truth is known everywhere, for the demo, tests and benchmarks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from geocal.area import Area, transformer
from geocal.mapping.grid import Grid
from geocal.neighbours import nearest, squared_distances
from geocal.readings import read_boundary
from geocal.times import HOUR, parse_time

# From Natural Earth (public domain).
TAIWAN_OUTLINE = Path(__file__).parent / "data" / "taiwan.geojson"
FAULTS = ("dead", "stuck", "saturated", "wild", "drifting", "misplaced")
# Longitude, latitude and share of the instruments of Taiwan's larger towns.
TAIWAN_TOWNS = np.array(
    [
        [121.52, 25.04, 5],
        [121.25, 24.97, 2],
        [120.99, 24.79, 1],
        [120.66, 24.15, 4],
        [120.52, 23.96, 1.5],
        [120.42, 23.50, 1.5],
        [120.24, 23.03, 3],
        [120.35, 22.65, 4],
        [121.74, 24.72, 0.6],
        [121.57, 23.97, 0.4],
        [121.11, 22.78, 0.3],
    ]
)


class _Waves:
    """A smooth random field of unit variance that drifts with time."""

    def __init__(self, random: np.random.Generator, length_m: float, hours: float = np.inf):
        self._wavenumbers = random.normal(0, 1 / length_m, (2, 24))
        self._phases = random.uniform(0, 2 * np.pi, 24)
        self._speeds = random.normal(0, 1, 24) / hours

    def __call__(self, xy: np.ndarray, hour: float = 0) -> np.ndarray:
        angles = xy @ self._wavenumbers + self._phases + self._speeds * hour
        return np.cos(angles).sum(axis=1) / np.sqrt(12)


class _Mountains:
    """Ground that rises away from the coast and the towns."""

    def __init__(self, random: np.random.Generator, outline: shapely.Geometry, towns: np.ndarray):
        self._coast = shapely.get_coordinates(outline.segmentize(2000))
        self._outline, self._towns, self._ridges = outline, towns, _Waves(random, 7000)

    def __call__(self, xy: np.ndarray) -> np.ndarray:
        coast, town = (nearest(places, xy)[0][:, 0] for places in (self._coast, self._towns))
        inland = np.clip(np.minimum(1.3 * coast, town - 14_000) / 40_000, 0, 1)
        height = 2500 * inland**2 * np.exp(0.2 * self._ridges(xy))
        return np.where(shapely.contains_xy(self._outline, *xy.T), height, 0)


class _Air:
    """Regional haze, finer structure, and hotspots a few kilometres wide."""

    def __init__(
        self, random: np.random.Generator, hotspots: np.ndarray, ground: _Mountains | None
    ) -> None:
        self._haze, self._texture = _Waves(random, 90_000, 14), _Waves(random, 14_000, 6)
        self._damp = _Waves(random, 60_000, 20)
        self.hotspots, self.ground = hotspots, ground

    def pm25(self, xy: np.ndarray, hour: float) -> np.ndarray:
        daily = 0.2 * np.cos(2 * np.pi * (hour - 1) / 24)
        background = 20 * np.exp(
            0.4 * self._haze(xy, hour) + 0.17 * self._texture(xy, hour) + daily
        )
        plumes = np.exp(-squared_distances(xy, self.hotspots) / 5000**2).sum(axis=1)
        thinning = np.exp(1.2 * np.expm1(-self.ground(xy) / 800)) if self.ground else 1
        return thinning * (background + 30 * plumes)

    def rh(self, xy: np.ndarray, hour: float) -> np.ndarray:
        daily = 12 * np.cos(2 * np.pi * (hour - 21) / 24)
        return np.clip(70 + daily + 7 * self._damp(xy, hour), 25, 97)


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedNetwork:
    """Simulated readings, and the truth behind them.

    Attributes
    ----------
    sensors, stations : pandas.DataFrame
        `id`, `time`, `lon`, `lat` and `pm25`; sensors also have `rh` and `temperature`.
    boundary : shapely.Geometry
        In degrees.
    faults : pandas.Series
        The planted fault of each faulty sensor, by id.
    hotspots : pandas.DataFrame
        `lon` and `lat` of the local sources, all far from any station.
    """

    sensors: pd.DataFrame
    stations: pd.DataFrame
    boundary: shapely.Geometry
    faults: pd.Series
    hotspots: pd.DataFrame
    _air: _Air
    _area: Area

    def truth(self, lon: ArrayLike, lat: ArrayLike, time: str | pd.Timestamp) -> np.ndarray:
        """The true PM2.5 [µg/m³] at `lon` and `lat`, in the hour that starts at `time`."""
        hour = (parse_time(time) - self.stations["time"].iloc[0]) / HOUR
        return self._air.pm25(self._area.project(lon, lat), hour)

    def write_elevation(self, path: str | Path) -> Path:
        """Write the ground's heights [m] as a GeoTIFF for `elevation`, and return its `path`."""
        grid, ground = Grid(self._area, 1000), self._air.ground
        heights = ground(grid.centres) if ground else np.zeros(len(grid.centres))
        grid.surface(heights).to_file(path)
        return Path(path)


def simulate(
    sensors: int = 3000,
    stations: int = 76,
    hours: int = 24,
    start: str | pd.Timestamp = "2025-01-15T00:00Z",
    boundary: shapely.Geometry | None = None,
    faulty_share: float = 0.04,
    seed: int = 0,
    mountains: bool = False,
) -> SimulatedNetwork:
    """Simulate a network in Taiwan, or inside any `boundary` in longitude and latitude.

    Sensors over-read by a factor that varies with place, humidity and the unit itself.

    Parameters
    ----------
    sensors, stations, hours : int
        How many of each. Every instrument reads once an hour.
    start : str or Timestamp
        The start of the first hour.
    boundary : shapely.Geometry, optional
        Where the instruments stand. By default Taiwan. [degrees]
    faulty_share : float
        The share of sensors that are dead, stuck, saturated, wild, drifting or misplaced.
    seed : int
        The same seed gives the same network.
    mountains : bool
        Whether the ground rises inland, with cleaner air on high ground.

    Returns
    -------
    SimulatedNetwork

    Examples
    --------
    >>> network = simulate(sensors=200, stations=10, hours=2)
    >>> len(network.sensors), len(network.stations)
    (400, 20)
    """
    random = np.random.default_rng(seed)
    area = Area.within(read_boundary(TAIWAN_OUTLINE if boundary is None else boundary))
    outline = area.outline(area.metric_crs)
    if boundary is None:
        towns, sizes = area.project(*TAIWAN_TOWNS[:, :2].T), TAIWAN_TOWNS[:, 2]
    else:
        towns = _scatter(random, outline, max(3, stations // 6))
        sizes = random.lognormal(0, 0.7, len(towns))
    sensor_xy = _scatter(random, outline, sensors, towns, sizes, 11_000)
    station_xy = _scatter(random, outline, stations, towns, sizes, 17_000)
    ground = _Mountains(np.random.default_rng([seed, 1]), outline, towns) if mountains else None
    air = _Air(random, _hotspots(sensor_xy, station_xy), ground)

    gain = 1.45 * np.exp(0.15 * _Waves(random, 70_000)(sensor_xy) + random.normal(0, 0.12, sensors))
    fault = np.full(sensors, "", dtype=object)
    faulty = random.choice(sensors, round(faulty_share * sensors), replace=False)
    fault[faulty] = np.resize(FAULTS, len(faulty))
    stuck_at = random.integers(5, 90, sensors)

    to_degrees = transformer(area.metric_crs, "EPSG:4326").transform
    sensor_sites = _sites("sensor", to_degrees(*sensor_xy.T))
    sensor_sites.loc[fault == "misplaced", ["lon", "lat"]] = 0.0
    station_sites = _sites("station", to_degrees(*station_xy.T))
    sensor_hours, station_hours = [], []
    for hour, time in enumerate(pd.date_range(parse_time(start), periods=hours, freq="h")):
        rh = air.rh(sensor_xy, hour)
        swelling = 1 + 0.06 * rh / (100 - rh.clip(max=92))
        read = air.pm25(sensor_xy, hour) * gain * swelling * random.lognormal(0, 0.07, sensors)
        read = np.maximum(read + random.normal(0, 1, sensors), 0)
        wild = read * random.uniform(5, 12, sensors) + 100
        drifted = read * min(1 + 0.06 * hour, 3)
        broken = [fault == name for name in FAULTS[:5]]
        read = np.select(broken, [0, stuck_at, 999.9, wild, drifted], read)
        sensor_hours.append(
            sensor_sites.assign(
                time=time,
                pm25=read.round(1),
                rh=(rh + random.normal(0, 3, sensors)).clip(1, 100).round(),
                temperature=(40 - 0.25 * rh + random.normal(0, 1, sensors)).round(1),
            )
        )
        true = air.pm25(station_xy, hour)
        measured = true + random.normal(0, 1.2 + 0.04 * true)
        station_hours.append(station_sites.assign(time=time, pm25=measured.round(1)))

    return SimulatedNetwork(
        pd.concat(sensor_hours, ignore_index=True),
        pd.concat(station_hours, ignore_index=True),
        area.boundary,
        pd.Series(fault, index=sensor_sites["id"], name="fault")[fault != ""],
        _sites("hotspot", to_degrees(*air.hotspots.T)),
        air,
        area,
    )


def _sites(kind: str, degrees: tuple[np.ndarray, np.ndarray]) -> pd.DataFrame:
    lon, lat = np.round(degrees, 5)
    return pd.DataFrame(
        {"id": [f"{kind}-{n:04d}" for n in range(len(lon))], "lon": lon, "lat": lat}
    )


def _scatter(
    random: np.random.Generator,
    outline: shapely.Geometry,
    count: int,
    towns: np.ndarray | None = None,
    sizes: np.ndarray | None = None,
    spread_m: float = 0,
) -> np.ndarray:
    """Positions inside the outline: uniform, or mostly around the towns."""
    shapely.prepare(outline)
    found = np.empty((0, 2))
    while len(found) < count:
        xy = random.uniform(outline.bounds[:2], outline.bounds[2:], (2 * count, 2))
        if towns is not None and sizes is not None:
            urban = random.choice(towns, len(xy), p=sizes / sizes.sum())
            urban += random.normal(0, spread_m, xy.shape)
            xy = np.where(random.random((len(xy), 1)) < 0.75, urban, xy)
        found = np.concatenate([found, xy[shapely.contains_xy(outline, *xy.T)]])
    return found[:count]


def _hotspots(sensor_xy: np.ndarray, station_xy: np.ndarray, count: int = 4) -> np.ndarray:
    """Well-watched places that no station is near, and that are apart from each other."""
    candidates = sensor_xy[:1000]
    watched = (nearest(sensor_xy, candidates, 12)[0] < 4000).sum(axis=1)
    taken = station_xy
    for _ in range(count):
        clearance = np.minimum(nearest(taken, candidates)[0][:, 0], 12_000)
        taken = np.concatenate([taken, [candidates[np.argmax(clearance**3 * watched)]]])
    return taken[-count:]
