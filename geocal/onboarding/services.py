"""The services that are asked once, at the start. They give no readings, but share the client."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from geocal.feeds import Clock, Feed
from geocal.feeds.budget import Budget
from geocal.feeds.cache import Cache
from geocal.feeds.client import Client
from geocal.feeds.replies import expecting_shape
from geocal.feeds.sharing import SharedFetch
from geocal.settings.feeds import FeedSettings


@dataclass(frozen=True)
class Service:
    """`variable` names the environment variable that replaces `url`."""

    title: str
    url: str
    variable: str
    credit: str
    rate_limits: tuple[tuple[int, float], ...] = ()

    @contextmanager
    def connect(self, clock: Clock) -> Iterator[tuple[Client, Cache]]:
        """A client, and the user's cache, through which rate limits hold from run to run."""
        given = {"feed": self.title, "url": os.environ.get(self.variable) or self.url}
        settings = FeedSettings.checked(given, self.variable)
        feed = Feed(
            name=self.title,
            title=self.title,
            role="stations",
            pollutants=(),
            attribution=self.credit,
            homepage=self.url,
            licence="",
            poll_interval=pd.Timedelta(0),
            url=self.url,
            rate_limits=self.rate_limits,
            signatures=(),
        )
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        cache = Cache(home / "geocal", str(settings.url), clock)
        free = Budget(feed, "budget", 0, cache, clock)
        client = Client(feed, settings, None, cache, clock, free, SharedFetch((), clock.now()))
        with closing(client), expecting_shape(client.failure):
            yield client, cache


NOMINATIM = Service(
    "Nominatim",
    "https://nominatim.openstreetmap.org",
    "GEOCAL_NOMINATIM_URL",
    "© OpenStreetMap contributors, ODbL",
    rate_limits=((1, 1.0),),
)
COPERNICUS = Service(
    "Copernicus DEM",
    "https://copernicus-dem-90m.s3.amazonaws.com",
    "GEOCAL_ELEVATION_URL",
    "Copernicus DEM GLO-90, © DLR and Airbus Defence and Space, provided by the EU and ESA",
)
