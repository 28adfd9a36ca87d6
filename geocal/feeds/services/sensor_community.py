"""Sensor.Community: citizens' sensors, from its API for now and its archive up to yesterday.

Humidity comes from another sensor at the same location, within 10 minutes. Each make of sensor is
its own type. The PPD42NS is flagged invalid, because its values are not masses (unverified).

Volunteers run the service, so please set `contact`. Requests are 2 seconds apart, and a day's
history of 300 sensors with humidity takes 20 minutes. History covers only the sensors that report
today. An interrupted backfill skips those that it has in full. The archive's layout for past years
is unverified.
"""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import quote

import pandas as pd

from geocal.feeds.feed import Batch, Feed, Query
from geocal.feeds.replies import as_list, from_csv
from geocal.feeds.tidy import Records, numbers, snapshot, tidy, times, words
from geocal.pollutants import Pollutant
from geocal.readings.descriptions import is_indoor
from geocal.times import DAY
from geocal.words import counted

log = logging.getLogger(__name__)

FIELDS = {"pm25": "P2", "pm10": "P1"}
ARCHIVE = "https://archive.sensor.community"
# Its P1 and P2 are not masses.
PARTICLE_COUNTER = "PPD42NS"
# Humidity measured this near in time to a reading belongs to it.
WEATHER_WITHIN = pd.Timedelta(minutes=10)
# Volunteers run the service, and have objected to ten requests a second. [s]
PAUSE_S = 2
NOTABLE_MINUTES = 5
COLUMNS = ["sensor_id", "sensor_type", "location", "lon", "lat", "indoor", "timestamp"]


def parse(reply: Any, pollutant: Pollutant) -> Batch:
    return snapshot(SENSOR_COMMUNITY, _readings(_flattened(reply), pollutant))


def _flattened(reply: list) -> pd.DataFrame:
    """The API's nested records, in the columns of the archive's files."""
    rows = []
    for record in as_list(reply):
        sensor = record["sensor"]
        place = record["location"] or {}
        cells = (
            *(sensor["id"], sensor["sensor_type"]["name"]),
            *map(place.get, ("id", "longitude", "latitude", "indoor")),
            record["timestamp"],
        )
        values = {value["value_type"]: value.get("value") for value in record["sensordatavalues"]}
        rows.append({**values, **dict(zip(COLUMNS, cells, strict=True))})
    columns = [*COLUMNS, *FIELDS.values(), "humidity", "temperature"]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def _readings(table: pd.DataFrame, pollutant: Pollutant) -> pd.DataFrame:
    """Particle readings, each with the weather from another sensor at the same location."""
    everything = Records(table)
    field = FIELDS[pollutant.name].lower()
    rows = pd.DataFrame(
        {
            "location": numbers(everything.need("location")),
            "time": times(everything.need("timestamp")),
            "rh": numbers(everything.get("humidity")),
            "temperature": numbers(everything.get("temperature")),
        }
    )
    measuring = everything.get(field).notna()
    records = everything.where(measuring)
    own = rows[measuring].reset_index(drop=True)
    kind = words(records.need("sensor_type"))
    readings = tidy(
        id=records.need("sensor_id"),
        time=own["time"],
        lon=records.need("lon"),
        lat=records.need("lat"),
        value=records.get(field),
        invalid=kind == PARTICLE_COUNTER,
        sensor_type=kind,
        indoor=is_indoor(records.get("indoor")),
        location=own["location"].fillna(-1),
    ).sort_values("time", kind="stable")
    # One at a time, since a barometer reports a temperature but no humidity.
    for column in ("rh", "temperature"):
        weather = rows[["location", "time", column]].dropna().sort_values("time", kind="stable")
        readings = pd.merge_asof(
            readings, weather, "time", by="location", direction="nearest", tolerance=WEATHER_WITHIN
        )
    return readings.drop(columns="location")


def _last_minutes(query: Query) -> list:
    records = []
    for west, south, east, north in query.box.parts():
        corners = ",".join(f"{degrees:.4f}" for degrees in (south, west, north, east))
        records += as_list(query.client.get(f"airrohr/v1/filter/box={corners}"))
    return records


def latest(query: Query) -> Batch:
    return parse(_last_minutes(query), query.pollutant)


def history(query: Query, start: pd.Timestamp, end: pd.Timestamp) -> Iterator[Batch]:
    """Whole days of the outdoor sensors that are in the region now. Today is not there yet."""
    days = pd.date_range(start.floor("D"), min(end.ceil("D"), query.now.floor("D")))[:-1]
    if days.empty:
        return
    now = _flattened(_last_minutes(query))
    measuring = now[[FIELDS[p.name] for p in query.pollutants]].notna().any(axis=1)
    now = now.assign(id=words(now["sensor_id"]).where(measuring))
    useful = now[(measuring | now["humidity"].notna()) & ~is_indoor(now["indoor"])]
    tasks = []
    for day in days:
        held = query.held(max(day, start), min(day + DAY, end))
        lacking = useful["location"][useful["id"].notna() & ~useful["id"].isin(held)]
        sensors = useful[useful["location"].isin(lacking)].drop_duplicates("sensor_id")
        tasks += [(day, site) for _, site in sensors.groupby("location")]
    files = sum(len(site) for _, site in tasks)
    minutes = files * PAUSE_S / 60
    if minutes > NOTABLE_MINUTES and query.pollutant == query.pollutants[0]:
        log.warning(
            "Sensor.Community: this history is %s, and takes at least %.0f minutes.",
            counted(files, "file"),
            minutes,
        )
    for day, site in tasks:
        with query.one_of_many():
            tables = [table for row in site.itertuples() for table in _day_file(query, day, row)]
            if tables:
                yield Batch(SENSOR_COMMUNITY, _readings(pd.concat(tables), query.pollutant))


def _day_file(query: Query, day: pd.Timestamp, sensor: Any) -> list[pd.DataFrame]:
    """A sensor's file of one day, if it has one."""
    name = f"{day:%Y-%m-%d}_{sensor.sensor_type.lower()}_sensor_{sensor.sensor_id}.csv"
    paths = [f"{day:%Y-%m-%d}/{quote(name, safe='')}"]
    if day.year < query.now.year:
        # Past years are packed and moved into a folder of their own, though not at once.
        paths.append(f"{day.year}/{paths[0]}.gz")
    decode = partial(from_csv, delimiter=";")
    for path in paths:
        if (
            table := query.client.get(path, decode=decode, optional=True, root=ARCHIVE)
        ) is not None:
            return [table]
    return []


SENSOR_COMMUNITY = Feed(
    name="sensor_community",
    title="Sensor.Community",
    role="sensors",
    pollutants=tuple(FIELDS),
    attribution="Sensor.Community contributors",
    homepage="https://sensor.community",
    licence="ODbL 1.0",
    round_positions=True,
    snapshot=True,
    poll_interval=pd.Timedelta(minutes=5),
    # A day reaches the archive during the next.
    revised_for=pd.Timedelta(hours=48),
    costly_history=True,
    url="https://data.sensor.community",
    rate_limits=((1, PAUSE_S),),
    latest=latest,
    history=history,
    signatures=("sensordatavalues valuetype sensortype",),
    parse=parse,
)
FEEDS = (SENSOR_COMMUNITY,)
