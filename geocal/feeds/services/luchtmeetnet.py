"""Luchtmeetnet: the stations of the Netherlands.

Times mark the hour's end. The limit is 100 requests in 5 minutes, and each station's position takes
one, so a first run may wait. Positions are kept for 30 days.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import quote

import pandas as pd

from geocal.feeds.feed import Batch, Feed, Query
from geocal.feeds.series import Page, all_pages, spans
from geocal.feeds.tidy import Records, during, tidy, times
from geocal.pollutants import Pollutant
from geocal.times import HOUR, iso

FORMULAS = {"pm25": "PM25", "pm10": "PM10", "no2": "NO2", "o3": "O3"}
SPAN = pd.Timedelta(days=1)
# Positions take a request each, and all of them nearly a whole period of the rate limit.
STATIONS_KEPT = pd.Timedelta(days=30)


def parse(reply: Any, pollutant: Pollutant) -> Batch:
    """Measurements, which come without positions."""
    formula = FORMULAS[pollutant.name]
    records = Records([row for row in reply["data"] if row["formula"] == formula])
    readings = tidy(
        id=records.need("station_number"),
        time=times(records.need("timestamp_measured")) - HOUR,
        lon=None,
        lat=None,
        value=records.need("value"),
    )
    return Batch(LUCHTMEETNET, readings)


def history(query: Query, start: pd.Timestamp, end: pd.Timestamp) -> Iterator[Batch]:
    for first, last in spans(start.ceil("h"), end.ceil("h"), SPAN):
        for number, readings in _measurements(query, first, last).groupby("id"):
            with query.one_of_many():
                fetch = partial(_station, query, number)
                station = query.cache.fetched(f"station {number}", STATIONS_KEPT, fetch)
                yield Batch(LUCHTMEETNET, readings.assign(**station))


def _measurements(query: Query, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    # Stamps are hour ends. Bounds between them work whether or not a bound is included.
    wanted = {
        "formula": FORMULAS[query.pollutant.name],
        "start": iso(start + HOUR / 2),
        "end": iso(end + HOUR / 2),
        "order_by": "timestamp_measured",
        "order_direction": "asc",
    }

    def page(number: int) -> Page:
        reply = query.client.get("measurements", {**wanted, "page": number})
        # `next_page` is no guide: on the last page it points to itself.
        return reply["data"], number < reply["pagination"]["last_page"]

    return during(parse({"data": all_pages(page)}, query.pollutant).readings, start, end)


def _station(query: Query, number: str) -> dict[str, Any]:
    reply = query.client.get(f"stations/{quote(number, safe='')}", optional=True)
    if reply is None:
        return {}
    station = reply["data"]
    lon, lat = map(float, station["geometry"]["coordinates"][:2])
    return {
        "lon": lon,
        "lat": lat,
        "name": station.get("location"),
        "site_type": station.get("type"),
    }


LUCHTMEETNET = Feed(
    name="luchtmeetnet",
    title="Luchtmeetnet",
    role="stations",
    pollutants=tuple(FORMULAS),
    countries=("NL",),
    attribution="RIVM and Luchtmeetnet",
    homepage="https://www.luchtmeetnet.nl",
    licence="open data (unverified)",
    poll_interval=pd.Timedelta(minutes=15),
    delay=pd.Timedelta(hours=1),
    revised_for=pd.Timedelta(hours=24),
    url="https://api.luchtmeetnet.nl/open_api",
    # Five minutes, and a little for requests that take unequal times to arrive.
    rate_limits=((100, 305),),
    history=history,
    signatures=("pagination stationnumber formula timestampmeasured",),
    parse=parse,
)
FEEDS = (LUCHTMEETNET,)
