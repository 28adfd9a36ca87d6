"""OpenAQ: hourly means from many countries' stations and low-cost networks, by version 3.

Both feeds share limits of 60 requests a minute and 2,000 an hour. Each instrument takes a request
at each poll, and another for humidity, so they suit a city: 100 sensors take over 3 minutes. The
list of locations is kept for a day, and mobile ones are left out. Each provider of sensors is its
own type. A value is invalid only if a flag of level `ERROR` overlaps its hour.

The gases of India's CPCB are taken as µg/m³, although they are labelled ppb. That rests on OpenAQ's
importer and one user's comparison, and OpenAQ has not confirmed it.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from geocal.feeds.endpoint import FeedError, Unavailable
from geocal.feeds.feed import Batch, Feed, Query
from geocal.feeds.replies import SHAPE_ERRORS, BadReply
from geocal.feeds.series import Page, all_pages, spans
from geocal.feeds.tidy import Records, best_per_hour, during, micrograms_per, numbers, tidy, times
from geocal.pollutants import Pollutant
from geocal.times import HOUR, iso

log = logging.getLogger(__name__)

PAGE_ROWS = 1000
# A month of hours is one page, and light enough not to be refused.
SPAN = pd.Timedelta(days=30)
SITES_KEPT = pd.Timedelta(days=1)
# A site that had been silent this long before the hours wanted is not asked about.
SILENT = pd.Timedelta(days=3)
HUMIDITY = "relativehumidity"
# India's Central Pollution Control Board. Its gases are in µg/m³, and OpenAQ labels them ppb.
CPCB = "CPCB"


def parse(reply: Any, pollutant: Pollutant) -> Batch:
    """A reply of `parameters/<id>/latest`: the only kind with values and positions together."""
    results = reply["results"]
    if not all("sensorsId" in row for row in results):
        raise BadReply("does not hold both values and positions, as parameters/2/latest would")
    if len(results) > 1 and len({row["locationsId"] for row in results}) == 1:
        raise BadReply("mixes one location's pollutants, and does not say which is which")
    if pollutant.per_ppb:
        raise BadReply(f"does not say whether {pollutant.name} is in ppm, ppb or µg/m³")
    records = Records(pd.json_normalize(results))
    readings = tidy(
        id=records.need("locationsid"),
        time=times(records.need("datetime.utc")) - HOUR,
        lon=records.need("coordinates.longitude"),
        lat=records.need("coordinates.latitude"),
        value=records.need("value"),
    )
    return Batch(STATIONS, readings)


def history(query: Query, start: pd.Timestamp, end: pd.Timestamp) -> Iterator[Batch]:
    name = f"{query.feed.name} {query.pollutant.name} {query.box}"
    sites = query.cache.fetched(name, SITES_KEPT, partial(_sites, query))
    for first, last in spans(start, end, SPAN):
        for site in sites:
            if pd.Timestamp(site["last"]) > first - SILENT:
                with query.one_of_many():
                    yield from _of_site(query, site, first, last)


def _results(query: Query, path: str, **parameters: Any) -> list:
    def page(number: int) -> Page:
        reply = query.client.get(path, {**parameters, "limit": PAGE_ROWS, "page": number})
        # `meta.found` is no guide: it can be text, such as ">1000".
        return reply["results"], len(reply["results"]) >= PAGE_ROWS

    return all_pages(page)


def _sites(query: Query) -> list[dict]:
    monitors = query.feed.role == "stations"
    sites = []
    for box in query.box.parts():
        bbox = ",".join(f"{degrees:.4f}" for degrees in box)
        found = _results(query, "locations", bbox=bbox, monitor=monitors, mobile=False)
        sites += [
            _site(location, query.pollutant)
            for location in found
            if location["isMonitor"] == monitors and not location["isMobile"]
        ]
    return [site for site in sites if site["sensors"]]


def _site(location: dict, pollutant: Pollutant) -> dict:
    """What is kept of a location. A low-cost one's name and licence can name its owner."""

    def sensors(parameter: str) -> list[int]:
        found = (s for s in location["sensors"] if s["parameter"]["name"] == parameter)
        return sorted((int(sensor["id"]) for sensor in found), reverse=True)

    provider = location["provider"]["name"]
    position = location["coordinates"] or {}
    columns = {
        "id": location["id"],
        "lon": position.get("longitude"),
        "lat": position.get("latitude"),
    }
    agencies = []
    humidity = []
    if location["isMonitor"]:
        columns["name"] = location["name"]
        agencies = [licence["attribution"]["name"] for licence in location.get("licenses") or ()]
    else:
        columns["sensor_type"] = provider
        humidity = sensors(HUMIDITY)[:1]
    return {
        "columns": columns,
        "credits": [provider, *filter(None, agencies)],
        "sensors": sensors(pollutant.name),
        "rh": humidity,
        "last": (location.get("datetimeLast") or {}).get("utc"),
    }


def _of_site(query: Query, site: Any, start: pd.Timestamp, end: pd.Timestamp) -> Iterator[Batch]:
    # An hour of margin, since either end of an hour may be what the service compares.
    period = {"datetime_from": iso(start - HOUR), "datetime_to": iso(end + HOUR)}

    def hours(sensor: int) -> list:
        return _results(query, f"sensors/{sensor}/hours", **period)

    rows = [row | {"sensor": sensor} for sensor in site["sensors"] for row in hours(sensor)]
    if not rows:
        return
    records = Records(pd.json_normalize(rows))
    time = times(records.need("period.datetimefrom.utc"))
    invalid = records.get("flaginfo.hasflags").isin([True])
    if invalid.any():
        invalid &= _in_error(query, site["columns"]["id"], period, records.need("sensor"), time)
    units = records.need("parameter.units")
    if site["credits"][0] == CPCB and query.settings.cpcb_in_micrograms:
        units = units.replace("ppb", "ug/m3")
    readings = tidy(
        time=time,
        value=records.need("value"),
        scale=micrograms_per(units, query.pollutant),
        invalid=invalid,
        coverage=(numbers(records.get("coverage.percentcomplete")) / 100).clip(0, 1),
        **site["columns"],
    )
    readings = during(best_per_hour(readings), start, end)
    for sensor in site["rh"]:
        humid = Records(pd.json_normalize(hours(sensor)))
        rh = numbers(humid.need("value")).groupby(times(humid.need("period.datetimefrom.utc")))
        readings = readings.assign(rh=rh.mean().reindex(readings["time"]).to_numpy())
    yield Batch(query.feed, readings, credits=tuple(site["credits"]))


def _in_error(
    query: Query, location: int, period: dict[str, str], sensor: pd.Series, hour: pd.Series
) -> pd.Series:
    """Which hours overlap a flag of the level ERROR.

    `hasFlags` is also true for notes and warnings, and for an hour that only touches a flag.
    """
    found = pd.Series(False, index=hour.index)
    try:
        for flag in _results(query, f"locations/{int(location)}/flags", **period):
            if flag["flagType"]["level"].upper() == "ERROR":
                first, last = (
                    pd.Timestamp((flag[end] or {}).get("utc"))
                    for end in ("datetimeFrom", "datetimeTo")
                )
                # Comparisons with NaT are false, so a flag with no end goes on.
                apart = (hour + HOUR <= first) | (hour >= last)
                found |= ~apart & sensor.isin(flag.get("sensorIds") or sensor)
    except Unavailable:
        raise
    except (FeedError, *SHAPE_ERRORS):
        log.warning("OpenAQ: the flags of location %s cannot be read, and are ignored.", location)
    return found


STATIONS = Feed(
    name="openaq_stations",
    title="OpenAQ stations",
    role="stations",
    pollutants=("pm25", "pm10", "no2", "o3"),
    attribution="OpenAQ and its providers",
    homepage="https://openaq.org",
    licence="each provider's own",
    poll_interval=pd.Timedelta(minutes=30),
    delay=pd.Timedelta(hours=3),
    revised_for=pd.Timedelta(hours=24),
    url="https://api.openaq.org/v3",
    key_env="OPENAQ_API_KEY",
    key_header="X-API-Key",
    rate_limits=((60, 60), (2000, 3600)),
    history=history,
    signatures=("openaqapi page limit found results",),
    parse=parse,
)
SENSORS: Feed = replace(
    STATIONS,
    name="openaq_sensors",
    title="OpenAQ sensors",
    role="sensors",
    publish_sensors=False,
    round_positions=True,
    poll_interval=HOUR,
    # Each poll covers the last hours anyway, and a review would double the requests.
    revised_for=pd.Timedelta(0),
    parse=lambda reply, pollutant: Batch(SENSORS, parse(reply, pollutant).readings),
)
FEEDS = (STATIONS, SENSORS)
