"""EEA: the stations that European countries report to the European Environment Agency.

A poll asks for the last 36 hours of every country with a station near the region. Positions come
from a list that is kept for a week, and a warning counts sampling points that it lacks. History
takes verified values where there are any. `Validity` below 1 is invalid, and daily means are left
out. Times are UTC+1, except that Italy's unverified data are on civil time.

Delays of one to three hours are usual, but Italy's values have been a day late, which calls for
``delay_hours = 26``. Whether the EEA has the UK's current hours is unverified. If `geocal check`
finds none, use `openaq_stations`.
"""

import csv
import io
import logging
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from geocal.feeds.endpoint import FeedError
from geocal.feeds.feed import Batch, Feed, Query
from geocal.feeds.replies import BadReply, Garbled, within_limit
from geocal.feeds.series import spans
from geocal.feeds.tidy import best_per_hour, during, micrograms_per, numbers, tidy
from geocal.readings.limits import Unpacking, check_cells, check_zip
from geocal.times import HOUR, iso
from geocal.words import counted

log = logging.getLogger(__name__)

NOTATIONS = {"pm25": "PM2.5", "pm10": "PM10", "no2": "NO2", "o3": "O3"}
CODES = {"pm25": 6001, "pm10": 5, "no2": 8, "o3": 7}
COUNTRIES = (
    "AD AL AT BA BE BG CH CY CZ DE DK EE ES FI FR GB GR HR HU IE IS IT LT LU LV ME MK MT NL NO PL "
    "PT RO RS SE SI SK TR XK"
)
UP_TO_DATE, VERIFIED, AIRBASE = 1, 2, 3
FIRST_VERIFIED_YEAR = 2013
# A year is verified during the next, but not so soon after its end that polls need to ask.
VERIFYING_TAKES = pd.Timedelta(days=14)
ZONE = "Etc/GMT-1"  # UTC+1 all year
UP_TO_DATE_ZONES = {"IT": "Europe/Rome"}
EMPTY_ZIP = b"PK\x05\x06" + bytes(18)
SPAN = pd.Timedelta(days=7)
COLUMNS = {
    "Samplingpoint": pa.string(),
    "Pollutant": pa.int64(),
    "Start": pa.timestamp("us"),
    "Value": pa.float64(),
    "Unit": pa.string(),
    "AggType": pa.string(),
    "Validity": pa.int64(),
}

LIST_ROOT = "https://discomap.eea.europa.eu"
LIST_QUERY = {"fqn": "Airquality_Dissem.b2g.measurements", "f": "csv"}
LIST_KEPT = pd.Timedelta(days=7)
LIST_COLUMNS = {
    "Sampling Point Id": "point",
    "Air Quality Station EoI Code": "id",
    "Air Quality Station Name": "name",
    "Air Quality Station Type": "site_type",
    "Air Pollutant": "notation",
    "Longitude": "lon",
    "Latitude": "lat",
}


def history(query: Query, start: pd.Timestamp, end: pd.Timestamp) -> Iterator[Batch]:
    name = query.pollutant.name
    points = pd.DataFrame(query.cache.fetched(f"{query.box}", LIST_KEPT, partial(_points, query)))
    notations = [NOTATIONS[pollutant.name] for pollutant in query.pollutants]
    points = points[points["notation"].isin(notations)]
    far = query.box.excludes(points)
    near = points[~far]
    if NOTATIONS[name] not in set(near["notation"]):
        raise FeedError(f"{EEA.title} lists no {name} station for this region.")
    wanted = {
        "countries": sorted(set(near["id"].str[:2])),
        "cities": [],
        "pollutants": notations,
        "aggregationType": "hour",
        "source": "API",
    }
    decode = partial(_measurements, points["point"][far], query.settings.max_reply_mb)
    unlisted = set()
    for first, last in spans(start, end, SPAN):
        # Whole days and a margin, whichever clock and end of an hour the service compares.
        wanted["dateTimeStart"] = iso((first - HOUR).floor("D"))
        wanted["dateTimeEnd"] = iso((last + 3 * HOUR).ceil("D"))
        with query.one_of_many():
            found = []
            for dataset in _datasets(first, last, query.now):
                rows = query.client.get(
                    "ParquetFile", body=wanted | {"dataset": dataset}, decode=decode
                )
                rows = rows[(rows["Pollutant"] == CODES[name]) & (rows["AggType"] == "hour")]
                unlisted |= set(rows["Samplingpoint"][rows["Validity"] >= 1]) - set(near["point"])
                rows = rows.merge(near, left_on="Samplingpoint", right_on="point")
                if len(rows):
                    found.append(during(_readings(query, rows, dataset), first, last))
            if found:
                # What verification has rejected must not return from the unverified data set.
                yield Batch(EEA, pd.concat(found).drop_duplicates(["id", "time"]))
    if unlisted:
        log.warning(
            "EEA: left out %s, such as %s, whose position its list of stations does not give.",
            counted(len(unlisted), "sampling point"),
            min(unlisted),
        )


def _datasets(start: pd.Timestamp, end: pd.Timestamp, now: pd.Timestamp) -> list[int]:
    """Those that can hold some of a span, best first."""
    old = start.year < FIRST_VERIFIED_YEAR
    new = (end + HOUR).year >= FIRST_VERIFIED_YEAR
    may_be_verified = new and start.year < (now - VERIFYING_TAKES).year
    holds = {VERIFIED: may_be_verified, AIRBASE: old, UP_TO_DATE: new}
    return [dataset for dataset, may in holds.items() if may]


def _readings(query: Query, rows: pd.DataFrame, dataset: int) -> pd.DataFrame:
    exceptions = UP_TO_DATE_ZONES if dataset == UP_TO_DATE else {}
    stated = query.settings.stamp_timezone
    zones = rows["id"].str[:2].map(lambda country: stated or exceptions.get(country, ZONE))
    # On a civil clock, autumn's repeated hour cannot be placed.
    rows["time"] = pd.concat(
        stamps.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").dt.tz_convert("UTC")
        for zone, stamps in rows["Start"].groupby(zones)
    )
    rows = rows.dropna(subset="time").sort_values("point", ascending=False, kind="stable")
    readings = tidy(
        **rows[["id", "time", "lon", "lat", "name", "site_type"]],
        value=rows["Value"].round(9),  # decimals, which become floats inexactly
        scale=micrograms_per(rows["Unit"].fillna("ug.m-3"), query.pollutant),
        invalid=~(rows["Validity"] >= 1),
    )
    return best_per_hour(readings)


@contextmanager
def _unzipped(body: bytes) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError):
        raise Garbled("is not a zip file, or is cut short") from None


def _measurements(far: pd.Series, limit_mb: float, body: bytes) -> pd.DataFrame:
    """The rows of a zip with a Parquet file for each sampling point, except the `far` ones."""
    schema = pa.schema(COLUMNS)
    unwanted = pc.field("Samplingpoint").isin(pa.array(far.tolist(), pa.string()))
    cells = 0
    tables = [schema.empty_table()]
    # With nothing to send, the service may send not even an empty zip file.
    with _unzipped(body or EMPTY_ZIP) as archive:
        within_limit(check_zip(archive, len(body)), limit_mb)
        for member in (member for member in archive.infolist() if not member.is_dir()):
            file = pq.ParquetFile(pa.BufferReader(archive.read(member)))
            cells += file.metadata.num_rows * len(COLUMNS)
            check_cells(cells, len(body))
            table = file.read(list(COLUMNS), use_threads=False).select(list(COLUMNS)).cast(schema)
            tables.append(table.filter(~unwanted))
    return pa.concat_tables(tables).to_pandas()


def _points(query: Query) -> dict:
    """The sampling points of the region's countries, from a list of all Europe's."""
    table = query.client.get("App/AQViewer/download", LIST_QUERY, decode=_listed, root=LIST_ROOT)
    table = table.assign(lon=numbers(table["lon"]), lat=numbers(table["lat"])).dropna()
    country = table["id"].str[:2]
    table = table[country.isin(country[~query.box.excludes(table)])]
    # The measurements put the country before a point's id. A station's code begins with it.
    table = table.assign(point=country[table.index] + "/" + table["point"])
    return table.drop_duplicates(["point", "notation"]).to_dict("list")


def _listed(body: bytes) -> pd.DataFrame:
    """Read a line at a time: the list is large, and a stray quote must cost only its own row."""
    rows = []
    with _unzipped(body) as archive, archive.open("DataExtract.csv") as packed:
        stream = io.BufferedReader(Unpacking(packed, len(body)))
        lines = io.TextIOWrapper(stream, "utf-8-sig", errors="replace")
        records = (next(csv.reader([line])) for line in iter(partial(lines.readline, 50_000), ""))
        header = {name: place for place, name in enumerate(next(records, []))}
        places = [header[name] for name in LIST_COLUMNS]
        last = max(places)
        notation = header["Air Pollutant"]
        for record in records:
            if len(record) > last and record[notation] in NOTATIONS.values():
                rows.append([record[place].strip() for place in places])
    if not rows:
        raise BadReply("lists no station in all Europe")
    return pd.DataFrame(rows, columns=list(LIST_COLUMNS.values()))


EEA = Feed(
    name="eea",
    title="EEA",
    role="stations",
    pollutants=tuple(NOTATIONS),
    countries=tuple(COUNTRIES.split()),
    unverified_countries=("GB",),
    attribution="European Environment Agency and the countries that report to it",
    homepage="https://www.eea.europa.eu",
    licence="CC BY 4.0 (unverified)",
    poll_interval=pd.Timedelta(minutes=30),
    delay=pd.Timedelta(hours=3),
    revised_for=pd.Timedelta(hours=72),
    # Some countries are a day late. A file for each instrument costs more than its rows do.
    look_back=pd.Timedelta(hours=36),
    url="https://eeadmz1-downloads-api-appservice.azurewebsites.net",
    # Its replies are put together on request.
    timeout_s=300,
    history=history,
)
FEEDS = (EEA,)
