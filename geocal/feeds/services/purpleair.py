"""PurpleAir: outdoor sensors, by version 1 of its paid API.

docs/feeds.md#what-purpleair-costs gives the costs. The value is the mean of the two counters'
`pm2.5_atm`, without any that PurpleAir has downgraded, and it gets the EPA's correction.
`purpleair_cf1` gives the `cf_1` scaling, with no correction. Humidity and temperature are those
inside the housing. A poll covers the sensors heard in the last hour. A sensor that moves keeps its
old position for up to a week.

History takes a request for each sensor and 14 days, a second apart. These are unverified: the need
for that pause, that its times mark the period's start, and the licence's terms.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from geocal.feeds.endpoint import FeedError
from geocal.feeds.feed import Batch, Feed, Query
from geocal.feeds.quotas import Budget, Price
from geocal.feeds.replies import SHAPE_ERRORS, BadReply
from geocal.feeds.series import spans
from geocal.feeds.tidy import Records, numbers, snapshot, tidy, unix_times, words
from geocal.pollutants import Pollutant
from geocal.readings.descriptions import is_hidden, is_indoor
from geocal.times import DAY, HOUR
from geocal.words import counted

log = logging.getLogger(__name__)

SIZES = {"pm25": "pm2.5", "pm10": "pm10.0"}
# Suffixes of the scalings, best first. The EPA's correction is for `atm`, which is also what the
# plain field holds outdoors.
ATM_SCALINGS = ("_atm", "")
OTHER_SCALINGS = ("_cf_1", "_alt")
POSITION = ["latitude", "longitude"]
# An owner's wish to be private takes effect at the next poll.
STATE = ["last_seen", "channel_flags", "private"]
POSITIONS_KEPT = pd.Timedelta(days=7)
IDS_PER_REQUEST = 200
POLLS = "poll_budget"
HISTORY = "history_budget"
# A request costs 5 points, and a field 1 or 2 in each row. Measurements are taken to cost 2.
BASE_POINTS = 5
CHEAP_FIELDS = (*POSITION, *STATE, "date_created")
# Without this, sensors that fell silent up to a week ago are sent and charged for. [s]
MAX_AGE_S = 3600
SPAN = pd.Timedelta(days=14)


def parse(reply: Any, pollutant: Pollutant, positions: dict | None = None) -> Batch:
    """`positions` holds longitude and latitude by id, for a reply that has none."""
    records = _records(reply)
    if "last_seen" not in records and "time_stamp" in records:
        raise BadReply("is one sensor's history, which has no position")
    stamp = reply["time_stamp"]
    made_at = unix_times(pd.Series([stamp]))[0]
    # Someone else's request may have left out each sensor's own time.
    seen = records.get("last_seen")
    time = unix_times(seen if "last_seen" in records else seen.fillna(stamp))
    batch = _measured(records, pollutant, time=time, **_sites(records, positions))
    return snapshot(batch.feed, batch.readings, made_at)


def _records(reply: Any) -> Records:
    if "error" in reply:
        raise BadReply(f"is an error message: {reply['error']!r:.60}")
    if "sensor" in reply:
        return Records([reply["sensor"]])
    return Records([dict(zip(reply["fields"], row, strict=True)) for row in reply["data"]])


def _sites(records: Records, positions: dict | None = None) -> dict[str, pd.Series]:
    ids = words(records.need("sensor_index"))
    if positions is None:
        lon = records.need("longitude")
        lat = records.need("latitude")
    else:
        lon, lat = (ids.map({id: place[n] for id, place in positions.items()}) for n in (0, 1))
    return {
        "id": ids,
        "lon": lon,
        "lat": lat,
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


def _measured_fields(query: Query) -> list[str]:
    scaling = "_atm" if query.feed.name == PURPLEAIR.name else "_cf_1"
    counters = [f"{SIZES[p.name]}{scaling}_{end}" for p in query.pollutants for end in "ab"]
    return [*counters, "humidity", *(["temperature"] if query.temperature else [])]


def _price(query: Query, budget: str, fields: list[str], rows: int) -> Price:
    """`budget` is the setting that pays."""
    payer = Budget(query.feed, query.cache, budget, getattr(query.settings, budget))
    return Price(payer, BASE_POINTS, sum(1 if f in CHEAP_FIELDS else 2 for f in fields), rows)


def _buy(query: Query, budget: str, fields: list[str], rows: int, **which: Any) -> Any:
    price = _price(query, budget, fields, rows)
    return query.client.get("sensors", {"fields": ",".join(fields), **which}, price=price)


def _buy_outdoors(
    query: Query, budget: str, fields: list[str], rows: int, max_age: int = MAX_AGE_S
) -> Any:
    """One reply for the region's outdoor sensors, though the antimeridian makes two requests."""
    data = []
    for west, south, east, north in query.box.parts():
        box = {"nwlng": west, "nwlat": north, "selng": east, "selat": south}
        reply = _buy(query, budget, fields, rows, location_type=0, max_age=max_age, **box)
        data += reply["data"]
    return reply | {"data": data}


def _positions(reply: Any) -> dict:
    sites = _sites(_records(reply))
    return dict(zip(sites["id"], zip(sites["lon"], sites["lat"], strict=True), strict=True))


def poll_price(query: Query) -> Price:
    _, known = query.cache.newest(f"positions {query.box}")
    return _price(query, POLLS, STATE + _measured_fields(query), len(known or ()))


def latest(query: Query) -> Batch:
    """Positions come first, since their number tells what the readings will cost."""
    name = f"positions {query.box}"
    listed = partial(_buy_outdoors, query, POLLS, POSITION, poll_price(query).rows)
    known = query.cache.fetched(name, POSITIONS_KEPT, lambda: _positions(listed()))
    reply = _buy_outdoors(query, POLLS, STATE + _measured_fields(query), len(known))
    new = sorted(set(words(_records(reply).need("sensor_index")).dropna()) - set(known))
    listed_at, _ = query.cache.newest(name)
    try:
        for first in range(0, len(new), IDS_PER_REQUEST):
            ids = new[first : first + IDS_PER_REQUEST]
            known |= _positions(_buy(query, POLLS, POSITION, len(ids), show_only=",".join(ids)))
            query.cache.add(name, known, at=listed_at)
    except (FeedError, *SHAPE_ERRORS):
        log.warning("PurpleAir: the positions of new sensors must wait for the next poll.")
    return parse(reply, query.pollutant, known)


def history(query: Query, start: pd.Timestamp, end: pd.Timestamp) -> Iterator[Batch]:
    """Hourly means, or half-hourly ones for the hours of zones such as India's."""
    minutes = 30 if start.minute else 60
    fields = _measured_fields(query)
    day = start.floor("D")
    sites = query.cache.fetched(f"since {day} {query.box}", DAY, partial(_sites_since, query, day))
    tasks = []
    for first, last in spans(start, end, SPAN):
        held = query.held(first, last)
        price = _price(query, HISTORY, fields, math.ceil((last - first) / HOUR * 60 / minutes))
        wanted = {
            "fields": ",".join(fields),
            "average": minutes,
            "start_timestamp": int(first.timestamp()),
            "end_timestamp": int(last.timestamp()),
        }
        tasks += [
            (site, wanted, price)
            for site, created in sites
            if created < last.timestamp() and site["id"] not in held
        ]
    # The other pollutants' fields are in the first one's replies.
    if tasks and query.pollutant == query.pollutants[0]:
        points = sum(price.expected for *_, price in tasks)
        sensors = counted(len({site["id"] for site, *_ in tasks}), "sensor")
        purchase = f"{counted(math.ceil((end - start) / HOUR), 'hour')} of history for {sensors}"
        remedy = " or fewer hours. To map only what has been polled, use `from_archive`"
        price.budget.require(points, purchase, remedy)
        log.warning("PurpleAir: %s will cost about %s.", purchase, price.budget.in_words(points))
    for site, wanted, price in tasks:
        with query.one_of_many():
            path = f"sensors/{int(site['id'])}/history"
            if (reply := query.client.get(path, wanted, optional=True, price=price)) is not None:
                records = _records(reply)
                time = unix_times(records.need("time_stamp"))
                yield _measured(records, query.pollutant, time=time, coverage=minutes / 60, **site)


def _sites_since(query: Query, start: pd.Timestamp) -> list:
    """The sensors that have been heard from since `start`, each with when it was registered."""
    age_s = int((query.now - start).total_seconds()) + MAX_AGE_S
    fields = [*POSITION, "private", "date_created"]
    records = _records(_buy_outdoors(query, HISTORY, fields, 0, age_s))
    table = pd.DataFrame(_sites(records)).dropna(subset=["id", "lon", "lat"])
    created = numbers(records.get("date_created")).fillna(0)[table.index]
    return list(zip(table.to_dict("records"), created.tolist(), strict=True))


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
    points_per_dollar=100_000,
    poll_price=poll_price,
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
