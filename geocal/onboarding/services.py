"""The services that are asked once, at the start. They give no readings, but share the client."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from platformdirs import user_cache_path

from geocal.feeds import Clock
from geocal.feeds.cache import FeedCache
from geocal.feeds.client import Client
from geocal.feeds.endpoint import Endpoint
from geocal.feeds.replies import expecting_shape
from geocal.settings.feeds import FeedSettings

OPENSTREETMAP_CREDIT = "© OpenStreetMap contributors, ODbL"
# Article 6 of its licence prescribes these words for whatever is derived from it.
COPERNICUS_CREDIT = (
    "produced using Copernicus WorldDEM-90 © DLR e.V. 2010-2014 and © Airbus Defence and Space "
    "GmbH 2014-2018 provided under COPERNICUS by the European Union and ESA; all rights reserved"
)


@contextmanager
def connect(service: Endpoint, variable: str, clock: Clock) -> Iterator[Client]:
    """A client with the user's cache. The environment `variable` can name another server."""
    url = os.environ.get(variable) or service.url
    settings = FeedSettings.checked({"feed": service.title, "url": url}, variable)
    cache = FeedCache(user_cache_path("geocal", appauthor=False), url, clock)
    with closing(Client(service, settings, cache)) as client, expecting_shape(client.failure):
        yield client
