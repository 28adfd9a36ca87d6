"""PurpleAir's API, version 1. Every field of every row is paid for, so few are asked for."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from geocal.feeds.feed import Batch, Feed, Query
from geocal.feeds.replies import BadReply
from geocal.feeds.series import each, spans
from geocal.feeds.tidy import Records, numbers, snapshot, tidy, unix_times
from geocal.pollutants import Pollutant
from geocal.readings.descriptions import is_hidden, is_indoor

SIZES = {"pm25": "pm2.5", "pm10": "pm10.0"}
# Suffixes of the scalings, best first. The EPA's correction is for `atm`, which is also what the
# plain field holds outdoors.
ATM_SCALINGS = ("_atm", "")
OTHER_SCALINGS = ("_cf_1", "_alt")
SITE_FIELDS = "latitude,longitude,location_type,private,last_seen"
# Without this, sensors that fell silent up to a week ago are sent and charged for. [s]
MAX_AGE_S = 3600
SPAN = pd.Timedelta(days=14)


def parse(reply: Any, pollutant: Pollutant) -> Batch:
    records = _records(reply)
    if "last_seen" not in records and "time_stamp" in records:
        raise BadReply("is one sensor's history, which has no position")
    stamp = reply["time_stamp"]
    made_at = unix_times(pd.Series([stamp]))[0]
    # Someone else's request may have left out each sensor's own time.
    seen = records.get("last_seen")
    time = unix_times(seen if "last_seen" in records else seen.fillna(stamp))
    batch = _measured(records, pollutant, time=time, **_sites(records))
    return snapshot(batch.feed, batch.readings, made_at)


def _records(reply: Any) -> Records:
    if "error" in reply:
        raise BadReply(f"is an error message: {reply['error']!r:.60}")
    if "sensor" in reply:
        return Records([reply["sensor"]])
    return Records([dict(zip(reply["fields"], row, strict=True)) for row in reply["data"]])


def _sites(records: Records) -> dict[str, pd.Series]:
    return {
        "id": records.need("sensor_index"),
        "lon": records.need("longitude"),
        "lat": records.need("latitude"),
        "indoor": is_indoor(records.get("location_type")),
        "hidden": is_hidden(records.get("private")),
    }


def _measured(records: Records, pollutant: Pollutant, **columns: Any) -> Batch:
    """Readings from the two counters, less any that PurpleAir has downgraded."""
    size = SIZES[pollutant.name]
    names = [size + scaling for scaling in (*ATM_SCALINGS, *OTHER_SCALINGS)]
    given = (name for name in names if any(name + end in records for end in ("", "_a", "_b")))
    field = next(given, names[0])
    records.need(field, f"{field}_a", f"{field}_b")

    downgraded = numbers(records.get("channel_flags"))
    a = numbers(records.get(f"{field}_a")).mask(downgraded == 1)
    b = numbers(records.get(f"{field}_b")).mask(downgraded == 2)
    readings = tidy(
        value=((a + b) / 2).fillna(a).fillna(b).fillna(numbers(records.get(field))),
        invalid=downgraded == 3,
        value_a=a,
        value_b=b,
        # Both are measured inside the housing, which is what the EPA's correction expects.
        rh=numbers(records.get("humidity", "humidity_a")),
        temperature=(numbers(records.get("temperature", "temperature_a")) - 32) / 1.8,
        **columns,
    )
    is_atm = field.removeprefix(size) in ATM_SCALINGS
    return Batch(PURPLEAIR if is_atm else UNCORRECTED, readings)


def _measured_fields(query: Query) -> str:
    field = SIZES[query.pollutant.name] + ("_atm" if query.feed is PURPLEAIR else "_cf_1")
    return f"{field}_a,{field}_b,humidity,temperature"


def _outdoor_sensors(query: Query, fields: str, max_age_s: int) -> Iterator[Any]:
    for west, south, east, north in query.box.parts():
        corners = {"nwlng": west, "nwlat": north, "selng": east, "selat": south}
        wanted = {"fields": fields, "location_type": 0, "max_age": max_age_s}
        yield query.client.get("sensors", {**wanted, **corners})


def latest(query: Query) -> Batch:
    fields = f"{SITE_FIELDS},channel_flags,{_measured_fields(query)}"
    parts = [parse(reply, query.pollutant) for reply in _outdoor_sensors(query, fields, MAX_AGE_S)]
    readings = pd.concat([part.readings for part in parts], ignore_index=True)
    return Batch(query.feed, readings, parts[-1].made_at)


def history(query: Query, start: pd.Timestamp, end: pd.Timestamp) -> Iterator[Batch]:
    """Half-hourly means, which fit the hours of zones such as India's too."""
    since_start = int((query.now - start).total_seconds()) + MAX_AGE_S
    sites: list[dict[str, Any]] = []
    for reply in _outdoor_sensors(query, f"{SITE_FIELDS},date_created", since_start):
        records = _records(reply)
        too_new = numbers(records.get("date_created")) >= end.timestamp()
        table = pd.DataFrame(_sites(records))[~too_new]
        sites += table.dropna(subset=["lon", "lat"]).to_dict("records")

    def of_site(task: tuple[dict[str, Any], tuple[pd.Timestamp, pd.Timestamp]]) -> Batch | None:
        site, (first, last) = task
        wanted = {
            "fields": _measured_fields(query),
            "average": 30,
            "start_timestamp": int(first.timestamp()),
            "end_timestamp": int(last.timestamp()),
        }
        reply = query.client.get(f"sensors/{int(site['id'])}/history", wanted, optional=True)
        if reply is None:
            return None
        records = _records(reply)
        time = unix_times(records.need("time_stamp"))
        return _measured(records, query.pollutant, time=time, coverage=0.5, **site)

    yield from each(((site, span) for span in spans(start, end, SPAN) for site in sites), of_site)


PURPLEAIR = Feed(
    name="purpleair",
    title="PurpleAir",
    role="sensors",
    pollutants=tuple(SIZES),
    attribution="PurpleAir",
    homepage="https://www2.purpleair.com",
    licence="PurpleAir's own licence, which restricts passing readings on",
    publish_sensors=False,
    round_positions=True,
    sensor_type="PurpleAir",
    first_steps={"pm25": "epa"},
    snapshot=True,
    poll_interval=pd.Timedelta(minutes=15),
    costly_history=True,
    url="https://api.purpleair.com/v1",
    key_env="PURPLEAIR_API_KEY",
    key_header="X-API-Key",
    rate_limits=((1, 1),),
    latest=latest,
    history=history,
    signatures=("apiversion timestamp sensorindex", "apiversion timestamp error description"),
    parse=parse,
)
# Another scaling is another feed, so that it never meets the correction for `atm`.
UNCORRECTED = replace(
    PURPLEAIR, name="purpleair_cf1", sensor_type="PurpleAir cf_1", first_steps={}, signatures=()
)
FEEDS = (PURPLEAIR, UNCORRECTED)
