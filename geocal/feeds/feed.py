"""What a feed is: its facts, what it is asked, and what it gives back."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from geocal.feeds.cache import FeedCache
from geocal.feeds.endpoint import Endpoint, FeedError, Unavailable
from geocal.feeds.quotas import Price
from geocal.feeds.replies import SHAPE_ERRORS
from geocal.pollutants import Pollutant
from geocal.provenance import Role as Role
from geocal.settings.feeds import FeedSettings

if TYPE_CHECKING:
    from geocal.feeds.client import Client

NO_TIME = pd.Timedelta(0)
MOST_FAILURES_IN_A_ROW = 5
# The ids whose readings the caller already has for all of a span.
Held = Callable[[pd.Timestamp, pd.Timestamp], Collection[str]]


class Box(NamedTuple):
    """Bounds in degrees. Across the antimeridian, `east` is below `west` or above 180."""

    west: float
    south: float
    east: float
    north: float

    def parts(self) -> list["Box"]:
        """The same ground as one or two boxes within ±180° and ±90°.

        >>> [(part.west, part.east) for part in Box(177, -20, 182, -15).parts()]
        [(177, 180), (-180, -178)]
        """
        south = max(self.south, -90)
        north = min(self.north, 90)
        if self.east - self.west >= 360:
            return [Box(-180, south, 180, north)]
        west = self.west if -180 <= self.west < 180 else (self.west + 180) % 360 - 180
        east = self.east if -180 < self.east <= 180 else 180 - (180 - self.east) % 360
        if west <= east:
            return [Box(west, south, east, north)]
        return [Box(west, south, 180, north), Box(-180, south, east, north)]

    def excludes(self, places: pd.DataFrame | dict) -> pd.Series:
        """Which rows are known to lie elsewhere. One with no `lon` or `lat` is not."""
        outside = places["lon"].notna() & places["lat"].notna()
        for west, south, east, north in self.parts():
            outside &= ~(places["lon"].between(west, east) & places["lat"].between(south, north))
        return outside


@dataclass
class Batch:
    """Readings from a feed.

    Attributes
    ----------
    feed : Feed
        Where they came from.
    readings : DataFrame
        Tidy readings in µg/m³, possibly none. `time` is when a sensor measured, or the start of
        the hour that a mean covers. A bad value keeps its row, with the reason in `flag`.
        The column `feed` names the feed, so that its terms follow the table wherever it goes.
    made_at : Timestamp or None
        When a snapshot was made. None for hourly means and for history.
    credits : tuple of str
        The providers that an aggregator asks to have named, besides `feed.attribution`.
    """

    feed: "Feed"
    readings: pd.DataFrame
    made_at: pd.Timestamp | None = None
    credits: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.readings = self.readings.assign(feed=self.feed.name)


def joined(batches: list[Batch]) -> Batch:
    """The parts of one fetch or one file as a whole."""
    readings = pd.concat([batch.readings for batch in batches], ignore_index=True)
    credits = {credit for batch in batches for credit in batch.credits}
    return replace(batches[0], readings=readings, credits=tuple(sorted(credits)))


def nothing_held(*_: pd.Timestamp) -> Collection[str]:
    return ()


@dataclass(repr=False, eq=False)
class Query:
    """What a service's module is asked for, and the means to get it.

    Attributes
    ----------
    pollutant : Pollutant
        The one whose readings are to be returned.
    pollutants : sequence of Pollutant
        All that this fetch is for. A request that is the same for each is sent only once.
    temperature : bool
        Whether it is of use. A paid service is not asked for it otherwise.
    held : callable
        The ids whose history from one time up to another need not be fetched again.
    client : Client
        Makes the requests.
    """

    feed: "Feed"
    settings: FeedSettings
    box: Box
    pollutant: Pollutant
    pollutants: Sequence[Pollutant]
    temperature: bool
    cache: FeedCache
    held: Held = nothing_held
    client: "Client" = field(init=False)
    failure: Exception | None = None
    _failures_in_a_row: int = 0
    _began: pd.Timestamp | None = None

    @property
    def now(self) -> pd.Timestamp:
        """The time, which is the same for all of the `pollutants`."""
        return self._began or self.cache.clock.now()

    @contextmanager
    def one_of_many(self) -> Iterator[None]:
        """Around one instrument's or hour's history, whose `failure` then waits for the rest."""
        try:
            yield
            self._failures_in_a_row = 0
        except (FeedError, *SHAPE_ERRORS) as error:
            self.failure = error
            self._failures_in_a_row += 1
            if isinstance(error, Unavailable) or self._failures_in_a_row == MOST_FAILURES_IN_A_ROW:
                raise


@dataclass(frozen=True, kw_only=True, eq=False)
class Feed(Endpoint):
    """One kind of reading from one service. `Endpoint` has the facts that requests need.

    Attributes
    ----------
    name : str
        What region files call it.
    role : {"sensors", "stations"}
    pollutants : tuple of str
    countries : tuple of str
        Where it has instruments, as ISO 3166-1 alpha-2 codes. Empty for all the world.
    unverified_countries : tuple of str
        Those of them whose current readings it is not known to have.
    attribution, homepage, licence : str
        The credit to publish, its link, and the terms in a few words.
    publish_sensors : bool
        Whether the terms allow passing on the readings of single instruments.
    round_positions : bool
        Whether positions are citizens' homes.
    sensor_type : str or None
        The instruments' type, where the readings have no `sensor_type` column of their own.
    first_steps : mapping
        The correction to apply by default, by pollutant, such as {"pm25": "epa"}.
    snapshot : bool
        Whether the latest readings are of this moment, and so must be polled to make an hourly
        mean. Otherwise they are hourly means.
    poll_interval : Timedelta
        How often the latest readings are worth fetching.
    delay : Timedelta
        How long after an hour's end its values have usually all arrived.
    revised_for : Timedelta
        How long after an hour its values may still arrive or change.
    look_back : Timedelta
        How far back a poll reads `history`, if that is more than `delay` calls for.
    costly_history : bool
        Whether history takes a request for every instrument, or is paid for. Such history
        should be read only when the operator asks for it.
    poll_price : callable or None
        What a poll of a paid service costs, as far as is known without a request.
    latest : callable or None
        Fetches the newest readings. Without it, the last few hours of `history` serve.
    history : callable or None
        Fetches the readings from one time up to another, a part at a time. None if the service
        keeps no history.
    signatures : tuple of str
        Sets of field names, in lower case without punctuation and separated by spaces. A file
        with all of one set near its start is a saved reply.
    parse : callable or None
        Reads a saved reply's JSON. None if the replies are tables.
    """

    name: str
    role: Role
    pollutants: tuple[str, ...]
    countries: tuple[str, ...] = ()
    unverified_countries: tuple[str, ...] = ()
    attribution: str
    homepage: str
    licence: str
    publish_sensors: bool = True
    round_positions: bool = False
    sensor_type: str | None = None
    first_steps: Mapping[str, str] = field(default_factory=dict)
    snapshot: bool = False
    poll_interval: pd.Timedelta
    delay: pd.Timedelta = NO_TIME
    revised_for: pd.Timedelta = NO_TIME
    look_back: pd.Timedelta = NO_TIME
    costly_history: bool = False
    poll_price: Callable[[Query], Price] | None = None
    latest: Callable[[Query], Batch] | None = None
    history: Callable[[Query, pd.Timestamp, pd.Timestamp], Iterator[Batch]] | None = None
    signatures: tuple[str, ...] = ()
    parse: Callable[[Any, Pollutant], Batch] | None = None
