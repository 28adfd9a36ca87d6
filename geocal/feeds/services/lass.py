"""LASS: Taiwan's AirBox sensors, and a copy of the government's stations.

geocal reads the raw `s_d0`, since `c_d0` is already calibrated. The licence forbids commercial use.
Times are UTC. The stations' times are taken to mark the hour's end, judging by when replies appear.
History takes a request for each device that reports today, and goes back about 7 days.

These are unverified: that the service still answers, the addresses of its two snapshots, and the
shape and length of a device's history.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import pandas as pd

from geocal.feeds.feed import Batch, Feed, Query
from geocal.feeds.tidy import Records, numbers, snapshot, tidy, times, words
from geocal.pollutants import Pollutant
from geocal.readings.descriptions import is_hidden
from geocal.times import HOUR

# Raw values. `c_d0` is already calibrated by the publisher.
SENSOR_FIELDS = {"pm25": "s_d0", "pm10": "s_d1"}
STATION_FIELDS = {"pm25": "pm2_5", "pm10": "pm10", "no2": "no2", "o3": "o3"}
HISTORY_KEPT = pd.Timedelta(days=7)


def parse_sensors(reply: Any, pollutant: Pollutant) -> Batch:
    made_at = times(pd.Series([reply["version"]]))[0] if "version" in reply else None
    return snapshot(AIRBOX, _sensor_readings(reply, pollutant), made_at)


def _records(reply: Any) -> Records:
    """People often save only the list."""
    return Records(reply if isinstance(reply, list) else reply["feeds"])


def _sensor_readings(reply: Any, pollutant: Pollutant) -> pd.DataFrame:
    records = _records(reply)
    return tidy(
        id=records.need("device_id"),
        time=times(records.need("timestamp")),
        lon=records.need("gps_lon"),
        lat=records.need("gps_lat"),
        value=records.need(SENSOR_FIELDS[pollutant.name]),
        rh=numbers(records.get("s_h0")),
        temperature=numbers(records.get("s_t0")),
        hidden=is_hidden(records.get("hidden")),
    )


def latest_sensors(query: Query) -> Batch:
    return parse_sensors(query.client.get("data/last-all-airbox.json"), query.pollutant)


def sensor_history(query: Query, start: pd.Timestamp, end: pd.Timestamp) -> Iterator[Batch]:
    """The last week of each device that is in the region now."""
    if end < query.now - HISTORY_KEPT:
        return
    devices = latest_sensors(query).readings.dropna(subset=["lon", "lat"])
    for device in devices[~query.box.excludes(devices)].itertuples():
        with query.one_of_many():
            path = f"API-1.0.0/device/{quote(device.id, safe='')}/history/"
            reply = query.client.get(path, {"format": "JSON"}, optional=True)
            if reply is None:
                continue
            known = {"device_id": device.id, "gps_lon": device.lon, "gps_lat": device.lat}
            rows = [
                {**known, "timestamp": stamp, **record}
                for project in reply["feeds"]
                for entry in project.get("AirBox", ())
                for stamp, record in entry.items()
            ]
            readings = _sensor_readings(rows, query.pollutant)
            yield Batch(AIRBOX, readings.assign(hidden=readings["hidden"] | device.hidden))


def parse_stations(reply: Any, pollutant: Pollutant) -> Batch:
    records = _records(reply)
    readings = tidy(
        id=records.need("device_id"),
        time=times(records.need("timestamp")) - HOUR,
        lon=records.need("gps_lon"),
        lat=records.need("gps_lat"),
        value=records.need(STATION_FIELDS[pollutant.name]),
        scale=pollutant.per_ppb or 1,
        name=words(records.get("sitename")),
        site_type=words(records.get("sitetype")),
    )
    return Batch(STATIONS, readings)


def latest_stations(query: Query) -> Batch:
    return parse_stations(query.client.get("data/last-all-epa.json"), query.pollutant)


AIRBOX = Feed(
    name="airbox",
    title="LASS AirBox",
    role="sensors",
    pollutants=tuple(SENSOR_FIELDS),
    countries=("TW",),
    attribution="AirBox owners, LASS and Academia Sinica",
    homepage="https://pm25.lass-net.org",
    licence="CC BY-NC-SA 4.0 (unverified)",
    round_positions=True,
    sensor_type="AirBox",
    snapshot=True,
    poll_interval=pd.Timedelta(minutes=5),
    costly_history=True,
    url="https://pm25.lass-net.org",
    rate_limits=((5, 1),),
    latest=latest_sensors,
    history=sensor_history,
    signatures=("deviceid timestamp gpslat gpslon sd0",),
    parse=parse_sensors,
)
STATIONS = Feed(
    name="lass_epa",
    title="LASS copy of Taiwan's stations",
    role="stations",
    pollutants=tuple(STATION_FIELDS),
    countries=("TW",),
    attribution="Ministry of Environment, Taiwan, through LASS",
    homepage=AIRBOX.homepage,
    licence=AIRBOX.licence,
    poll_interval=pd.Timedelta(minutes=10),
    delay=pd.Timedelta(minutes=30),
    url=AIRBOX.url,
    latest=latest_stations,
    signatures=("deviceid timestamp gpslat gpslon siteengname publishtime",),
    parse=parse_stations,
)
FEEDS = (AIRBOX, STATIONS)
