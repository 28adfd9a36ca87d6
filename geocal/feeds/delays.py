"""Waiting and staleness follow how late a region's feeds run."""

import math

import pandas as pd

from geocal.feeds.feed import Feed
from geocal.feeds.registry import all_feeds
from geocal.settings import FeedSource, Region
from geocal.settings.base import Settings
from geocal.settings.feeds import FeedSettings
from geocal.times import HOUR


def delay_of(feed: Feed, settings: FeedSettings) -> pd.Timedelta:
    return feed.delay if settings.delay_hours is None else settings.delay_hours * HOUR


def interval_of(feed: Feed, source: FeedSource) -> pd.Timedelta:
    return pd.Timedelta(minutes=source.poll_minutes) if source.poll_minutes else feed.poll_interval


def allowing_for_delays(region: Region) -> Region:
    """`region` with the defaults of `wait_hours` and `stale_after_hours` raised to suit its feeds.

    An hour is waited for until its slowest feed has published it and been polled. The map before
    it is an hour older by then. What the operator has set stays.
    """
    feeds = all_feeds() if region.has_feeds else {}
    lags = [
        delay_of(feeds[source.feed], source) + interval_of(feeds[source.feed], source)
        for source in (*region.sensors, *region.stations)
        if isinstance(source, FeedSource) and source.feed in feeds
    ]
    if not lags:
        return region
    wait = math.ceil(max(lags) / HOUR)
    raised = {
        "operation": _at_least(region.operation, "wait_hours", wait),
        "map": _at_least(region.map, "stale_after_hours", wait + 1),
    }
    return region.model_copy(update={k: v for k, v in raised.items() if v != getattr(region, k)})


def _at_least(settings: Settings, key: str, hours: int) -> Settings:
    if key in settings.model_fields_set or getattr(settings, key) >= hours:
        return settings
    return settings.model_copy(update={key: float(hours)})
