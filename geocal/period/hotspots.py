"""Places where the air is persistently worse than in their surroundings.

The evidence is the instruments' own readings: a map spreads one biased sensor over many cells, and
no length of record takes that bias out. This is a scan of groups of neighbouring instruments, with
a permutation test for the best of them. docs/aggregates.md describes it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from rasterio.features import geometry_mask
from scipy.sparse import csr_array, vstack

from geocal.area import project, transformer
from geocal.flags import Flag
from geocal.mapping.intervals import MAD_TO_SD, NORMAL_QUANTILE
from geocal.neighbours import nearest, nearest_others
from geocal.period.instruments import IDENTITY, InstrumentRows, instrument_table
from geocal.period.intervals import FEWEST_DAYS, bound_columns, weather_margin
from geocal.period.maps import HourlyMaps
from geocal.period.places import name_places
from geocal.provenance import FEWEST_TO_CONCEAL, ROLES
from geocal.words import counted

# The groups that are tried, within this reach: each instrument with some of its neighbours, which
# are numbered from the nearest. A group that skips a neighbour must stand higher, by its factor.
GROUPS = {(0, 1, 2): 1, (0, 1, 3): 1.15, (0, 2, 3): 1.15, (*range(8),): 1, (*range(20),): 1}
REACH_M = 10_000
# A group is compared with this many instruments around it, and needs three for each of its own.
SURROUNDING = 40
FEWEST_INSTRUMENTS = 12
# An instrument's own departure is taken from the median of this many neighbours.
NEIGHBOURS = 20
# Departures are capped at these many standard deviations, so that one fault cannot make a finding.
CAPS = np.array([-2, 4])
# However well the instruments agree, the caps must leave room for an excess that matters.
LEAST_DEVIATION = 0.05
# A day with fewer mapped hours, as at the end of a period, is mostly noise.
FEWEST_HOURS = 6
# The share of networks with no hotspot in which the test may find one.
FALSE_ALARMS = 0.07
PERMUTATIONS = 999
SHUFFLES_AT_ONCE = 37
# The surroundings' slope is shrunk by this much, since it is noisy at the edge of a network.
RIDGE = 0.1
# Added before taking logarithms, so that noise in clean air is not magnified. [µg/m³ of PM2.5]
OFFSET = 5
# An excess below this share is too small to act on, however sure.
LEAST_EXCESS = 0.1
# A single sensor is a lead if it departs by this many standard deviations.
LEAD_DEVIATIONS = 3
# A part of the day is named if its excess is this many times that of the whole day.
PEAK_HOURS = 6
PEAK_RATIO = 1.3
COLUMNS = [
    *("rank", "lon", "lat", "place", "radius_m", "excess", "excess_low", "excess_high"),
    *("excess_share", "mean", "hours_of_day", "days_higher", "days", "sensors", "stations"),
    "people",
]
KEYS = ["role", *IDENTITY]
LEAD_COLUMNS = [*KEYS, "place", "excess_share"]


@dataclass(frozen=True, eq=False, repr=False)
class Hotspots:
    """What a search for hotspots found.

    Attributes
    ----------
    circles : pandas.DataFrame
        The rows of hotspots.csv, the largest excess first, and each one's `geometry` in the maps'
        CRS. `table` has the rows alone.
    leads : pandas.DataFrame
        Single instruments that read far above their neighbours, if they may be named.
    finding : str
        The result in a sentence, or why there could be no search.
    """

    maps: HourlyMaps
    circles: pd.DataFrame
    leads: pd.DataFrame
    finding: str

    @property
    def table(self) -> pd.DataFrame:
        return self.circles[COLUMNS]

    @property
    def excess(self) -> np.ndarray:
        """Each hotspot's excess in its cells, and 0 in the map's others. [µg/m³]"""
        cells = 0 * self.maps.read(self.maps.period.hours[-1])
        for circle, excess in self.circles[["geometry", "excess"]].to_numpy():
            cells[_cells_in(circle, self.maps)] += excess
        return cells

    def to_geojson(self) -> str:
        import geopandas

        circles = geopandas.GeoDataFrame(self.circles, crs=self.maps.crs)
        return circles.to_json(drop_id=True, to_wgs84=True)


@dataclass(frozen=True, eq=False)
class _Record:
    """The instruments that were usable on at least half of the days.

    A level is the log of an instrument's mean over that of the network's median in the same hours.

    Attributes
    ----------
    instruments : pandas.DataFrame
        By `role`, `source` and `id`: `lon`, `lat`, and the mean `value` with the offset. [µg/m³]
    by_day, by_clock : numpy.ndarray
        Levels, shaped (days, instruments) and (24, instruments).
    """

    instruments: pd.DataFrame
    by_day: np.ndarray
    by_clock: np.ndarray


@dataclass(frozen=True)
class Group:
    """Neighbouring instruments that stand above their surroundings.

    Attributes
    ----------
    members : numpy.ndarray
        The instruments' indices.
    contrast : numpy.ndarray
        Weights on all the instruments, which give the members' mean less their surroundings'.
    excess, margin : float
        The log of their ratio, and half the width of its 90% interval.
    """

    members: np.ndarray
    contrast: np.ndarray
    excess: float
    margin: float


def find_hotspots(maps: HourlyMaps, people: np.ndarray | None = None) -> Hotspots:
    """Find the places that stood above their surroundings throughout the period of `maps`.

    The hours need their tables of instruments. `people` is the number in each cell, if known.
    """
    record = _read(maps)
    days, count = record.by_day.shape
    if days < FEWEST_DAYS or count < FEWEST_INSTRUMENTS:
        why = (
            f"Hotspots cannot be looked for: that takes {FEWEST_INSTRUMENTS} instruments on "
            f"{FEWEST_DAYS} days, and this period has "
            + (f"{count:,} on {counted(days, 'day')}." if days else "only a few hours.")
        )
        if days and not count:
            why += " Map its hours with points among `products`."
        return Hotspots(maps, _ranked([]), pd.DataFrame(columns=LEAD_COLUMNS), why)

    instruments = record.instruments
    xy = project(instruments["lon"], instruments["lat"], maps.crs)
    is_named = np.ones(count, dtype=bool)
    if any(maps.folder.private_hour(hour).exists() for hour in maps.period.hours):
        is_named = instruments.index.isin(instrument_table(maps).set_index(KEYS).index)
    mapped = np.isfinite(maps.read(maps.period.hours[-1]))
    groups, alone = scan(xy, record.by_day)
    rows: list[dict[str, Any]] = []
    for group in groups:
        circle = _circle(xy[group.members], maps)
        cells = _cells_in(circle, maps) & mapped
        # The figures of a group with only a few restricted sensors would give theirs away.
        reveals = 0 < np.sum(~is_named[group.members]) < FEWEST_TO_CONCEAL
        # A group that lies so close to a surer one is its flank.
        radius_m = shapely.minimum_bounding_radius(circle)
        is_flank = any(circle.dwithin(row["geometry"], radius_m) for row in rows)
        if cells.any() and not reveals and not is_flank:
            residents = np.nan if people is None else people[cells].sum().round()
            rows.append(_describe(group, circle, record, maps) | {"people": residents})
            alone[group.members] = 0
    leads = instruments.assign(
        place=name_places(maps.crs, xy), excess_share=_share(instruments["value"], alone, maps)
    )
    leads = leads[is_named & (alone > 0)].sort_values("excess_share", ascending=False)
    finding = (
        f"Judging by {count:,} instruments over {days:,} days, "
        f"{counted(len(rows), 'place') if rows else 'no place'} stood clearly above "
        f"{'their' if len(rows) > 1 else 'its'} surroundings."
    )
    return Hotspots(maps, _ranked(rows), leads.reset_index()[LEAD_COLUMNS], finding)


def scan(xy: np.ndarray, by_day: np.ndarray) -> tuple[list[Group], np.ndarray]:
    """Test every group of neighbouring instruments against its surroundings.

    Parameters
    ----------
    xy : numpy.ndarray
        The instruments' positions, shaped (instruments, 2). [m]
    by_day : numpy.ndarray
        The logs of their daily levels, shaped (days, instruments), with no NaN.

    Returns
    -------
    groups : list of Group
        Those that pass, the surest first. They may overlap.
    alone : numpy.ndarray
        Each instrument's own departure from its neighbours where that is a lead, and otherwise 0.
    """
    level = by_day.mean(axis=0)
    local = np.median(level[nearest_others(xy, NEIGHBOURS)[1]], axis=1)
    own = level - local
    usual = max(MAD_TO_SD * np.median(abs(own)), LEAST_DEVIATION)
    capped = own.clip(*CAPS * usual)
    alone = np.where(own > LEAD_DEVIATIONS * usual, own, 0)

    members, factors, contrasts = _contrasts(xy)
    if not members:
        return [], alone
    spread = np.sqrt((contrasts**2).sum(axis=1))
    # Were the departures only the instruments' biases, any instrument could have had any of them.
    random = np.random.default_rng(0)
    highest: list[float] = []
    for _ in range(PERMUTATIONS // SHUFFLES_AT_ONCE):
        shuffled = random.permuted(np.tile(capped, (SHUFFLES_AT_ONCE, 1)), axis=1)
        highest += list(np.max(shuffled @ contrasts.T / (spread * factors), axis=1))
    bias = capped.std()
    critical = np.quantile(highest, 1 - FALSE_ALARMS) / (bias or 1)

    weather = weather_margin(by_day @ contrasts.T, chance=0.05) / NORMAL_QUANTILE
    error = np.hypot(bias * spread, weather)
    excess = contrasts @ (local + capped)
    passing = np.flatnonzero(
        excess > np.maximum(critical * error * factors, np.log1p(LEAST_EXCESS))
    )
    groups = []
    for index in passing[np.argsort(error[passing] / excess[passing])]:
        inside = members[index]
        levels = (local + capped)[inside]
        # Most of the members must show at least half of the excess.
        if levels.mean() - np.median(levels) < excess[index] / 2:
            # What the cap took from most of them was no single fault.
            size = excess[index] + np.median((own - capped)[inside])
            contrast = contrasts[[index]].toarray()[0]
            groups.append(Group(inside, contrast, size, NORMAL_QUANTILE * error[index]))
    return groups, alone


def _contrasts(xy: np.ndarray) -> tuple[list[np.ndarray], np.ndarray, csr_array]:
    """Each group's members, its factor, and weights that give their mean less the surroundings'.

    The surroundings' value is read from a plane through them, so a regional slope is no hotspot.
    """
    members: list[np.ndarray] = []
    factors: list[float] = []
    rows = [csr_array((0, len(xy)))]
    for group in (group for group in GROUPS if 4 * len(group) <= len(xy)):
        size = len(group)
        distance_m, index = nearest(xy, xy, size + max(SURROUNDING, 3 * size))
        index = index[distance_m[:, group[-1]] <= REACH_M]
        index = np.hstack([index[:, group], np.delete(index, group, axis=1)])
        around = xy[index[:, size:]]
        middle = around.mean(axis=1, keepdims=True)
        offsets = around - middle
        moments = offsets.swapaxes(1, 2) @ offsets
        moments += (1 + RIDGE * np.trace(moments, axis1=1, axis2=2))[:, None, None] * np.eye(2)
        target = xy[index[:, :size]].mean(axis=1, keepdims=True) - middle
        slope = offsets @ np.linalg.solve(moments, target.swapaxes(1, 2))
        weights = np.full(index.shape, 1 / size)
        weights[:, size:] = -1 / around.shape[1] - slope[..., 0]
        starts = np.arange(len(index) + 1) * index.shape[1]
        rows.append(csr_array((weights.ravel(), index.ravel(), starts), (len(index), len(xy))))
        members += list(index[:, :size])
        factors += [GROUPS[group]] * len(index)
    return members, np.array(factors), csr_array(vstack(rows))


def _read(maps: HourlyMaps) -> _Record:
    name = maps.pollutant.name
    numbers = dict.fromkeys(["lon", "lat", name, f"{name}_raw", f"{name}_corrected"], pa.float64())
    columns = numbers | {"sensor_type": pa.string()}
    offset = OFFSET * maps.pollutant.scale
    sums = ["value", "median"]
    stored = InstrumentRows(maps.folder, private=True)
    days, clock = [], None
    whole = [day for day in maps.days() if len(day.hours) >= FEWEST_HOURS]
    for day in maps.track(whole, "Comparing instruments"):
        tables = (stored.read(role, day.hours, columns).assign(role=role) for role in ROLES)
        rows = pd.concat(tables, ignore_index=True)
        rows = rows[rows["flag"] == Flag.OK].dropna(subset=name)
        # A local calibration would move an excess, so each type of sensor gets one factor a day.
        rows["read"] = rows[f"{name}_corrected"].fillna(rows[f"{name}_raw"]).fillna(rows[name])
        by_type = rows.groupby(["role", "sensor_type"], dropna=False)[[name, "read"]]
        totals = by_type.transform("sum").clip(lower=offset)
        rows["value"] = rows["read"].clip(lower=0) * totals[name] / totals["read"] + offset
        rows["median"] = rows.groupby("start")["value"].transform("median")
        rows["hour"] = rows["start"].dt.tz_convert(maps.timezone).dt.hour
        days.append(rows.groupby(KEYS)[["lon", "lat", *sums]].mean())
        clock = pd.concat([clock, rows.groupby([*KEYS, "hour"])[sums].sum()])
        clock = clock.groupby([*KEYS, "hour"]).sum()

    def levels(totals: pd.DataFrame) -> pd.DataFrame:
        """A column for each instrument. Where it has no reading, it has its usual level."""
        table = np.log(totals["value"] / totals["median"]).unstack(KEYS)
        return table.fillna(table.mean()).reindex(columns=instruments.index)

    if not any(map(len, days)):
        return _Record(pd.DataFrame(), np.empty((len(days), 0)), np.empty((24, 0)))
    daily = pd.concat(days, keys=range(len(days)), names=["day"])
    by_instrument = daily.groupby(KEYS)
    instruments = by_instrument.agg({"lon": "median", "lat": "median", "value": "mean"})
    instruments = instruments[2 * by_instrument.size() >= daily.index.unique("day").size]
    by_clock = levels(clock).reindex(range(24)).to_numpy()
    return _Record(instruments, levels(daily).to_numpy(), by_clock)


def _circle(xy: np.ndarray, maps: HourlyMaps) -> shapely.Geometry:
    """A circle around instruments. It is in whole cells, so it gives no one's position away."""
    size = maps.transform.a
    corner = np.array([maps.transform.c, maps.transform.f])
    centre = corner + size * ((xy.mean(axis=0) - corner) // size + 0.5)
    radius = size * (np.hypot(*(xy - centre).T).max() // size + 1)
    return shapely.Point(centre).buffer(radius)


def _cells_in(circle: shapely.Geometry, maps: HourlyMaps) -> np.ndarray:
    return geometry_mask([circle], maps.shape, maps.transform, invert=True)


def _describe(
    group: Group, circle: shapely.Geometry, record: _Record, maps: HourlyMaps
) -> dict[str, Any]:
    """A row of hotspots.csv."""
    centre = shapely.get_coordinates(circle.centroid)
    lon, lat = transformer(maps.crs, "EPSG:4326").transform(*centre[0])
    members = record.instruments.iloc[group.members]
    level = members["value"].median()
    logs = group.excess + group.margin * np.array([0, -1, 1])
    excess = level * np.exp(-group.excess) * np.expm1(logs)
    return {
        "geometry": circle,
        "lon": round(lon, 5),
        "lat": round(lat, 5),
        "place": name_places(maps.crs, centre)[0],
        "radius_m": round(circle.bounds[2] - centre[0, 0]),
        **bound_columns("excess", excess.round(1)),
        "excess_share": _share(level, group.excess, maps),
        "mean": round(level - OFFSET * maps.pollutant.scale, 1),
        "hours_of_day": _worst_hours(record.by_clock @ group.contrast),
        "days_higher": np.sum(record.by_day @ group.contrast > 0),
        "days": len(record.by_day),
        **members.index.get_level_values("role").value_counts().reindex(ROLES, fill_value=0),
    }


def _ranked(rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=[*COLUMNS, "geometry"])
    table = table.sort_values("excess", ascending=False, ignore_index=True)
    return table.assign(rank=table.index + 1)


def _share(level: Any, excess: Any, maps: HourlyMaps) -> Any:
    """From a level with the offset, and the log of its excess, to a share of the surroundings'."""
    around = level * np.exp(-excess)
    return np.round((level - around) / np.fmax(around - OFFSET * maps.pollutant.scale, 1), 2)


def _worst_hours(excess: np.ndarray) -> str:
    """The part of the day in which an excess is largest, from its 24 values on the local clock.

    >>> _worst_hours(np.ones(24)), _worst_hours(np.r_[np.ones(2), np.zeros(18), np.ones(4)])
    ('all day', '20:00 to 02:00')
    """
    runs = np.mean([np.roll(excess, -later) for later in range(PEAK_HOURS)], axis=0)
    if np.isnan(excess).any():
        return "unknown"
    if not runs.max() > PEAK_RATIO * excess.mean():
        return "all day"
    return f"{runs.argmax():02}:00 to {(runs.argmax() + PEAK_HOURS) % 24:02}:00"
