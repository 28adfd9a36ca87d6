"""AirNow: the stations that report to the US EPA, in a file for each hour.

Times are UTC, and mark the hour's start. The data are preliminary, and AirNow says that it rewrites
its files for 72 hours. A file that does not exist yet is no error. One whose `ETag` is unchanged is
not downloaded again; that AirNow sends one is unverified.
"""

from collections.abc import Iterator

import pandas as pd

from geocal.feeds.feed import Batch, Feed, Query
from geocal.feeds.replies import from_csv
from geocal.feeds.tidy import Records, micrograms_per, numbers, tidy, times, words
from geocal.pollutants import Pollutant
from geocal.times import HOUR

FIELDS = {"pm25": "pm25", "pm10": "pm10", "no2": "no2", "o3": "ozone"}


def _of_file(table: pd.DataFrame, pollutant: Pollutant) -> Batch:
    field = FIELDS[pollutant.name]
    everything = Records(table)
    # Most sites measure only some pollutants; the others are not missing readings.
    measuring = numbers(everything.get(f"{field}_measured")) == 1
    active = words(everything.get("status")) != "Inactive"
    wanted = words(everything.need(field)).notna() | (measuring & active)
    records = everything.where(wanted)

    units = words(records.need(f"{field}_unit")).fillna("ppb" if pollutant.per_ppb else "ug/m3")
    # These are UTC, whatever GMTOffset says, and name the start of the hour.
    stamps = words(records.need("validdate")) + " " + words(records.need("validtime"))
    readings = tidy(
        id=records.need("aqsid"),
        time=times(stamps, form="%m/%d/%Y %H:%M"),
        lon=records.need("longitude"),
        lat=records.need("latitude"),
        value=records.need(field),
        scale=micrograms_per(units, pollutant),
        name=words(records.get("sitename")),
    )
    return Batch(AIRNOW, readings)


def history(query: Query, start: pd.Timestamp, end: pd.Timestamp) -> Iterator[Batch]:
    def in_region(body: bytes) -> dict:
        table = from_csv(body)
        records = Records(table)
        places = {
            "lon": numbers(records.need("longitude")),
            "lat": numbers(records.need("latitude")),
        }
        return table[~query.box.excludes(places)].to_dict("list")

    hours = pd.date_range(start.ceil("h"), min(end, query.now - HOUR), freq="h")
    for hour in hours[hours < end]:
        with query.one_of_many():
            path = f"{hour:%Y/%Y%m%d}/HourlyAQObs_{hour:%Y%m%d%H}.dat"
            # Files are read again while they may be revised. The names come round every week.
            name = f"{hour:%w %H} {query.box}"
            if rows := query.client.get(path, decode=in_region, optional=True, kept_as=name):
                yield _of_file(pd.DataFrame(rows, dtype="str"), query.pollutant)


AIRNOW = Feed(
    name="airnow",
    title="AirNow",
    role="stations",
    pollutants=tuple(FIELDS),
    countries=("US", "CA", "PR"),
    attribution="AirNow and the agencies that report to it (preliminary data)",
    homepage="https://www.airnow.gov",
    licence="AirNow Data Exchange Guidelines",
    poll_interval=pd.Timedelta(minutes=15),
    delay=pd.Timedelta(hours=1),
    revised_for=pd.Timedelta(hours=72),
    url="https://files.airnowtech.org/airnow",
    history=history,
    signatures=("aqsid validdate validtime latitude longitude",),
)
FEEDS = (AIRNOW,)
