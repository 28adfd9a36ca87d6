"""MOENV: the stations of Taiwan's Ministry of Environment.

The latest hour comes from `aqx_p_432`, and history from `aqx_p_488`, at a request for 8 hours. A
reply is an object with `records` or, since about 2026, a bare list. Times are UTC+8, and are taken
to mark the hour's end, judging by when replies appear. Old rows take the position of today's site
of the same name.

Its certificate chain lacks a Subject Key Identifier. So for `data.moenv.gov.tw` alone, geocal turns
off `VERIFY_X509_STRICT`, which Python 3.13 turned on. The chain and the host's name are still
verified.
"""

import unicodedata
from collections.abc import Iterator
from typing import Any

import pandas as pd

from geocal.feeds.feed import Batch, Feed, Query
from geocal.feeds.series import Page, all_pages, spans
from geocal.feeds.tidy import Records, during, tidy, times, words
from geocal.pollutants import Pollutant
from geocal.times import HOUR

# Hourly values. Those that end in _avg or _8hr are moving averages.
FIELDS = {
    "pm25": ("pm2.5", "pm2.5_conc", "pm25"),
    "pm10": ("pm10", "pm10_conc"),
    "no2": ("no2", "no2_conc"),
    "o3": ("o3", "o3_conc"),
}
ZONE = "Etc/GMT-8"  # UTC+8
PAGE_ROWS = 1000
# This many hours of every station fit on one page, so rows cannot slip between pages.
SPAN = pd.Timedelta(hours=8)
SITES_KEPT = pd.Timedelta(days=7)


def parse(reply: Any, pollutant: Pollutant) -> Batch:
    records = Records(_records(reply))
    name = words(records.need("sitename", "site"))
    stamps = records.need("publishtime", "datacreationdate")
    readings = tidy(
        id=words(records.get("siteid")).fillna(name),
        time=times(stamps, ZONE) - HOUR,
        lon=records.get("longitude", "twd97lon"),
        lat=records.get("latitude", "twd97lat"),
        value=records.need(*FIELDS[pollutant.name]),
        scale=pollutant.per_ppb or 1,
        name=name,
    )
    return Batch(MOENV, readings)


def _records(reply: Any) -> Any:
    """The reply was an object until about 2026, and has been a bare list since."""
    return reply["records"] if isinstance(reply, dict) else reply


def _fetch(query: Query, data_set: str, **parameters: str) -> Batch:
    def page(number: int) -> Page:
        paging = {"format": "JSON", "limit": PAGE_ROWS, "offset": (number - 1) * PAGE_ROWS}
        records = _records(query.client.get(data_set, {**paging, **parameters}))
        return records, len(records) >= PAGE_ROWS

    return parse(all_pages(page), query.pollutant)


def latest(query: Query) -> Batch:
    return _fetch(query, "aqx_p_432")


def history(query: Query, start: pd.Timestamp, end: pd.Timestamp) -> Iterator[Batch]:
    for span in spans(start.ceil("h"), end.ceil("h"), SPAN):
        # Stamps are hour ends. Bounds between them work whether or not a bound is included.
        after, before = (f"{time.tz_convert(ZONE) + HOUR / 2:%Y-%m-%d %H:%M:%S}" for time in span)
        filters = f"datacreationdate,GR,{after}|datacreationdate,LE,{before}"
        with query.one_of_many():
            found = _fetch(query, "aqx_p_488", filters=filters, sort="datacreationdate desc")
            yield Batch(MOENV, _placed(query, during(found.readings, *span)))


def _placed(query: Query, readings: pd.DataFrame) -> pd.DataFrame:
    """Older rows have neither id nor position. They take those of today's site of that name."""
    names = readings["name"][readings["lon"].isna()].dropna()
    if len(names):
        sites = query.cache.fetched("sites", SITES_KEPT, lambda: _todays_sites(query))
        found = [sites.get(_spelling(name), {}) for name in names]
        readings.update(pd.DataFrame(found, names.index))
    return readings


def _todays_sites(query: Query) -> dict:
    sites = latest(query).readings[["name", "id", "lon", "lat"]].dropna().to_dict("records")
    return {_spelling(site.pop("name")): site for site in sites}


def _spelling(name: str) -> str:
    """One spelling for names that mix kinds of bracket and two forms of a character."""
    return unicodedata.normalize("NFKC", name).replace("台", "臺")


MOENV = Feed(
    name="moenv",
    title="Taiwan MOENV",
    role="stations",
    pollutants=tuple(FIELDS),
    countries=("TW",),
    attribution="Ministry of Environment, Taiwan",
    homepage="https://data.moenv.gov.tw",
    licence="Open Government Data License, Taiwan, version 1",
    poll_interval=pd.Timedelta(minutes=10),
    delay=pd.Timedelta(minutes=20),
    revised_for=pd.Timedelta(hours=6),
    url="https://data.moenv.gov.tw/api/v2",
    key_env="MOENV_API_KEY",
    key_parameter="api_key",
    # Its chain lacks a Subject Key Identifier, which Python has insisted on since 3.13.
    lax_certificate_host="data.moenv.gov.tw",
    latest=latest,
    history=history,
    signatures=("sitename county aqi publishtime", "county datacreationdate"),
    parse=parse,
)
FEEDS = (MOENV,)
