"""AirGradient: outdoor sensors worldwide, whose owners have made them public.

Each poll downloads the whole world's list, of about 1.5 MB. geocal reads the raw `pm02`, and
applies the EPA's correction, as AirGradient does. A device counts as indoors unless its model
begins with `O-`. Offline devices are left out.
"""

from functools import partial
from typing import Any

import pandas as pd

from geocal.feeds.feed import Batch, Feed, Query
from geocal.feeds.replies import BadReply, as_list, from_json
from geocal.feeds.tidy import Records, numbers, snapshot, tidy, times, words
from geocal.pollutants import Pollutant

# Raw values. `locationName` and the `public...` fields name people, and are never read.
FIELDS = {"pm25": "pm02", "pm10": "pm10"}
OUTDOOR_MODEL = "O-"


def parse(reply: Any, pollutant: Pollutant) -> Batch:
    if not as_list(reply):
        raise BadReply("lists no device in all the world")
    everything = Records(reply)
    # An offline device repeats its last reading, and one with no position may be anywhere.
    wanted = (
        ~everything.get("offline").isin([True])
        & numbers(everything.need("longitude")).notna()
        & numbers(everything.need("latitude")).notna()
    )
    records = everything.where(wanted)
    readings = tidy(
        id=records.need("locationid"),
        time=times(records.need("timestamp")),
        lon=records.need("longitude"),
        lat=records.need("latitude"),
        value=records.need(FIELDS[pollutant.name]),
        rh=numbers(records.get("rhum")),
        temperature=numbers(records.get("atmp")),
        # A device of unknown model may be in someone's home.
        indoor=~words(records.need("model")).str.startswith(OUTDOOR_MODEL, na=False),
    )
    return snapshot(AIRGRADIENT, readings)


def latest(query: Query) -> Batch:
    decode = partial(from_json, lenient=True)
    return parse(
        query.client.get("world/locations/measures/current", decode=decode), query.pollutant
    )


AIRGRADIENT = Feed(
    name="airgradient",
    title="AirGradient",
    role="sensors",
    pollutants=tuple(FIELDS),
    attribution="AirGradient and its contributors",
    homepage="https://www.airgradient.com",
    licence="CC BY-SA 4.0",
    round_positions=True,
    sensor_type="AirGradient",
    first_steps={"pm25": "epa"},
    snapshot=True,
    # Each poll is the whole world's list, of about 1.5 MB.
    poll_interval=pd.Timedelta(minutes=10),
    url="https://api.airgradient.com/public/api/v1",
    latest=latest,
    signatures=("locationid latitude pm02 offline",),
    parse=parse,
)
FEEDS = (AIRGRADIENT,)
