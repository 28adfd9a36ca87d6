"""Places where the air is persistently worse than in their surroundings.

The evidence is the instruments' own readings: a map spreads one biased sensor over many cells, and
no length of record takes that bias out. This module reads them and describes what `scan` finds.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from rasterio.features import geometry_mask

from geocal.area import project, transformer
from geocal.flags import Flag
from geocal.period.instruments import IDENTITY, InstrumentRows
from geocal.period.intervals import FEWEST_DAYS, bound_columns
from geocal.period.maps import HourlyMaps, Period
from geocal.period.places import name_places
from geocal.period.scan import Group, scan
from geocal.provenance import FEWEST_TO_CONCEAL, ROLES
from geocal.words import counted

FEWEST_INSTRUMENTS = 12
# A day with fewer mapped hours, as at the end of a period, is mostly noise.
FEWEST_HOURS = 6
# Added before taking logarithms, so that noise in clean air is not magnified. [µg/m³ of PM2.5]
OFFSET = 5
# A part of the day is named if its excess is this many times that of the whole day.
PEAK_HOURS = 6
PEAK_RATIO = 1.3
COLUMNS = [
    *("rank", "lon", "lat", "place", "radius_m", "excess", "excess_low", "excess_high"),
    *("excess_share", "mean", "hours_of_day", "days_higher", "days", "sensors", "stations"),
    "people",
]
SUMS = ["value", "median"]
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
    excess : numpy.ndarray
        Each hotspot's excess in its cells, and 0 in the map's others. [µg/m³]
    leads : pandas.DataFrame
        Single instruments that read far above their neighbours, if they may be named.
    finding : str
        The result in a sentence, or why there could be no search.
    """

    circles: pd.DataFrame
    excess: np.ndarray
    leads: pd.DataFrame
    finding: str

    @property
    def table(self) -> pd.DataFrame:
        """The rows of hotspots.csv."""
        return self.circles[COLUMNS]


class _Record(NamedTuple):
    """The instruments that were usable on at least half of the days.

    A level is the log of an instrument's mean over that of the network's median in the same hours.

    Attributes
    ----------
    instruments : pandas.DataFrame
        By `role`, `source` and `id`: `lon`, `lat`, and the mean `value` with the offset. [µg/m³]
    by_day, by_clock : numpy.ndarray
        Levels, shaped (days, instruments) and (24, instruments).
    network : numpy.ndarray
        The network's median on each day, with the offset. [µg/m³]
    """

    instruments: pd.DataFrame
    by_day: np.ndarray
    by_clock: np.ndarray
    network: np.ndarray


def find_hotspots(maps: HourlyMaps, people: np.ndarray | None = None) -> Hotspots:
    """Find the places that stood above their surroundings throughout a period.

    Parameters
    ----------
    maps : HourlyMaps
        Hours that were mapped with `points` among their products. It takes 12 instruments and
        3 days, and a fortnight is better.
    people : numpy.ndarray, optional
        How many live in each cell.

    Returns
    -------
    Hotspots
        With too few instruments or days its tables are empty, and its `finding` says why.

    Columns of hotspots.csv
    -----------------------
    rank, lon, lat, radius_m, place
        From 1 for the largest excess; a circle around the group; the nearest named place.
    excess, excess_low, excess_high
        How far the group's middle member is above its surroundings, with a 90% interval. [µg/m³]
    excess_share, mean
        The excess over the surroundings' level, and that member's own mean.
    hours_of_day
        The six local hours with the largest relative excess, or `all day`.
    days_higher, days
        The days on which the group was higher, and all of them.
    sensors, stations, people
        The instruments that it rests on, and the people who live in the circle.

    Notes
    -----
    The evidence is the instruments' own readings, since a map spreads one biased sensor over many
    cells. Flagged readings are not used, nor are instruments with under half of the days.

    1. Each instrument's daily mean is divided by the network's median, which removes the shared
       weather. Its level is the mean log of those ratios, with polluted days counting more.
    2. Its departure is measured from a plane through the 40 instruments around it, so that a
       regional slope is no hotspot. Departures are capped at 3 robust standard deviations, so that
       one fault cannot make a finding. An instrument beyond the cap is a lead.
    3. Each instrument forms groups with two of its three nearest, and with its nearest 7 and 19,
       within 10 km. A group's score grows with the sum of its departures over the root of its size.
    4. The departures are shuffled 999 times. A group must beat the best group in 95% of the
       shuffles, which allows for trying so many.
    5. Its excess must be over 10%, and pass a t test on the daily values. Of groups that overlap or
       lie close, the surest is kept.

    An excess that only just passes is likely to be overstated. The GeoJSON file holds the circles,
    and the raster holds each circle's excess. Leads name only published instruments, and are not
    written into a web site. A hotspot with just one or two restricted sensors is left out, since it
    would reveal their readings.

    Examples
    --------
    >>> from geocal import aggregate
    >>> aggregate.find_hotspots(aggregate.HourlyMaps("maps")).table.empty  # two days are too few
    True
    """
    excess = 0 * maps.read(maps.period.hours[-1])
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
        return Hotspots(_ranked([]), excess, pd.DataFrame(columns=LEAD_COLUMNS), why)

    instruments = record.instruments
    xy = project(instruments["lon"], instruments["lat"], maps.crs)
    restricted = _is_restricted(maps, instruments.index)
    groups, alone = scan(xy, record.by_day, record.network)
    rows: list[dict[str, Any]] = []
    for group in groups:
        row = _describe(group, xy, record, maps)
        circle = row["geometry"]
        cells = geometry_mask([circle], maps.shape, maps.transform, invert=True) & ~np.isnan(excess)
        # The figures of a group with only a few restricted sensors would give theirs away.
        reveals = 0 < restricted[group.members].sum() < FEWEST_TO_CONCEAL
        # A group that lies so close to a surer one is its flank.
        is_flank = any(circle.dwithin(surer["geometry"], row["radius_m"]) for surer in rows)
        if cells.any() and not reveals and not is_flank:
            row["people"] = np.nan if people is None else people[cells].sum().round()
            rows.append(row)
            excess[cells] = row["excess"]
            alone[group.members] = 0
    leads = instruments.assign(
        place=name_places(maps.crs, xy), excess_share=_share(instruments["value"], alone, maps)
    )
    leads = leads[~restricted & (alone > 0)].sort_values("excess_share", ascending=False)
    finding = (
        f"Judging by {count:,} instruments over {days:,} days, "
        f"{counted(len(rows), 'place') if rows else 'no place'} stood clearly above "
        f"{'their' if len(rows) > 1 else 'its'} surroundings."
    )
    return Hotspots(_ranked(rows), excess, leads.reset_index()[LEAD_COLUMNS], finding)


def _read(maps: HourlyMaps) -> _Record:
    stored = InstrumentRows(maps.folder, private=True)
    whole = [day for day in maps.days() if len(day.hours) >= FEWEST_HOURS]
    days = []
    clock = None
    for day in maps.track(whole, "Comparing instruments"):
        rows = _readings(maps, stored, day)
        if len(rows):
            days.append(rows.groupby(KEYS)[["lon", "lat", *SUMS]].mean())
            sums = rows.pivot_table(SUMS, KEYS, "hour", "sum")
            clock = sums if clock is None else clock.add(sums, fill_value=0)
    if clock is None:
        return _Record(pd.DataFrame(), np.empty((len(whole), 0)), np.empty(0), np.empty(0))

    daily = pd.concat(days, keys=range(len(days)), names=["day"]).unstack("day")
    daily = daily[2 * daily["value"].count(axis=1) >= len(days)]
    instruments = daily.T.groupby(level=0).median().T.assign(value=daily["value"].mean(axis=1))

    def levels(totals: pd.DataFrame) -> pd.DataFrame:
        """A column for each instrument. Where it has no reading, it has its usual level."""
        table = np.log(totals["value"] / totals["median"]).reindex(daily.index)
        return table.mask(table.isna(), table.mean(axis=1), axis=0).T

    by_clock = levels(clock).reindex(range(24)).to_numpy()
    network = daily["median"].mean().fillna(0).to_numpy()
    return _Record(instruments, levels(daily).to_numpy(), by_clock, network)


def _readings(maps: HourlyMaps, stored: InstrumentRows, day: Period) -> pd.DataFrame:
    """A day's usable rows, with the `value`, the network's `median` and the local `hour`."""
    name = maps.pollutant.name
    numbers = dict.fromkeys(["lon", "lat", name, f"{name}_raw", f"{name}_corrected"], pa.float64())
    rows = stored.read(ROLES, day.hours, numbers | {"sensor_type": pa.string()})
    rows = rows[rows["flag"] == Flag.OK].dropna(subset=name)
    offset = OFFSET * maps.pollutant.scale
    # A local calibration would move an excess, so each type of sensor gets one factor a day.
    rows["read"] = rows[f"{name}_corrected"].fillna(rows[f"{name}_raw"]).fillna(rows[name])
    by_type = rows.groupby(["role", "sensor_type"], dropna=False)[[name, "read"]]
    totals = by_type.transform("sum").clip(lower=offset)
    rows["value"] = rows["read"].clip(lower=0) * totals[name] / totals["read"] + offset
    rows["median"] = rows.groupby("start")["value"].transform("median")
    rows["hour"] = rows["start"].dt.tz_convert(maps.timezone).dt.hour
    return rows


def _is_restricted(maps: HourlyMaps, instruments: pd.Index) -> np.ndarray:
    """Which instruments no public table of the period names."""
    restricted = np.full(len(instruments), maps.has_private_tables)
    public = InstrumentRows(maps.folder)
    for day in maps.days() if maps.has_private_tables else []:
        restricted &= ~instruments.isin(public.read(ROLES, day.hours, {}).set_index(KEYS).index)
    return restricted


def _describe(group: Group, xy: np.ndarray, record: _Record, maps: HourlyMaps) -> dict[str, Any]:
    """A row of hotspots.csv. Its circle is in whole cells, so it gives no one's position away."""
    size = maps.transform.a
    corner = np.array([maps.transform.c, maps.transform.f])
    centre = corner + size * ((xy[group.members].mean(axis=0) - corner) // size + 0.5)
    radius_m = size * (np.hypot(*(xy[group.members] - centre).T).max() // size + 1)
    lon, lat = transformer(maps.crs, "EPSG:4326").transform(*centre)
    members = record.instruments.iloc[group.members]
    level = members["value"].median()
    logs = group.excess + group.margin * np.array([0, -1, 1])
    excess = level * np.exp(-group.excess) * np.expm1(logs)
    return {
        "geometry": shapely.Point(centre).buffer(radius_m),
        "lon": round(lon, 5),
        "lat": round(lat, 5),
        "place": name_places(maps.crs, centre[None])[0],
        "radius_m": round(radius_m),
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
