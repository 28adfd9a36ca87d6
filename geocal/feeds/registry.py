"""Feeds by name, and how late they run. A module in `services` lists its own in `FEEDS`."""

import importlib
import math
import pkgutil
from dataclasses import replace

import pandas as pd

from geocal.errors import InputError
from geocal.feeds import services
from geocal.feeds.feed import Feed
from geocal.settings import FeedSource, Region
from geocal.settings.base import Settings
from geocal.settings.feeds import FeedSettings
from geocal.times import HOUR


def all_feeds() -> dict[str, Feed]:
    """Every feed, by name.

    Examples
    --------
    >>> all_feeds()["airbox"].role
    'sensors'
    """
    modules = pkgutil.iter_modules(services.__path__, f"{services.__name__}.")
    feeds = (feed for module in modules for feed in importlib.import_module(module.name).FEEDS)
    return {feed.name: feed for feed in sorted(feeds, key=lambda feed: feed.name)}


def feed_named(name: str, pollutant: str | None = None, role: str | None = None) -> Feed:
    """The feed that region files call `name`.

    Raises
    ------
    InputError
        If there is none, or it lacks the `pollutant` or the `role` that is given.

    Examples
    --------
    >>> feed_named("moenv", "no2", "stations").key_env
    'MOENV_API_KEY'
    """
    feeds = all_feeds()
    if name not in feeds:
        raise InputError(f"There is no feed {name!r}. Choose from {', '.join(feeds)}.")
    feed = feeds[name]
    if role and role != feed.role:
        raise InputError(f"{feed.title} gives {feed.role}, not {role}. Use it for {feed.role}.")
    if pollutant and pollutant not in feed.pollutants:
        raise InputError(
            f"{feed.title} has no {pollutant}, only {', '.join(feed.pollutants)}. "
            "Choose another source or pollutant."
        )
    return feed


def feed_of(settings: FeedSettings, pollutant: str | None = None) -> Feed:
    """A source's feed, with the operator's settings in place of its usual ones."""
    feed = feed_named(settings.feed, pollutant)
    minutes = isinstance(settings, FeedSource) and settings.poll_minutes
    return replace(
        feed,
        url=settings.url or feed.url,
        key_env=feed.key_env and (settings.key_env or feed.key_env),
        timeout_s=settings.timeout_s or feed.timeout_s,
        delay=feed.delay if settings.delay_hours is None else settings.delay_hours * HOUR,
        poll_interval=pd.Timedelta(minutes=minutes) if minutes else feed.poll_interval,
    )


def allowing_for_delays(region: Region) -> Region:
    """`region` with the defaults of `wait_hours` and `stale_after_hours` raised to suit its feeds.

    An hour is waited for until its slowest feed has published it and been polled. The map before
    it is an hour older by then. What the operator has set stays.
    """
    sources = region.sensors + region.stations
    feeds = [feed_of(source) for source in sources if isinstance(source, FeedSettings)]
    if not feeds:
        return region
    wait = math.ceil(max(feed.delay + feed.poll_interval for feed in feeds) / HOUR)
    operation = _at_least(region.operation, "wait_hours", wait)
    web_map = _at_least(region.map, "stale_after_hours", wait + 1)
    return region.model_copy(update={"operation": operation, "map": web_map})


def _at_least(settings: Settings, key: str, hours: int) -> Settings:
    if key in settings.model_fields_set or getattr(settings, key) >= hours:
        return settings
    return settings.model_copy(update={key: float(hours)})
