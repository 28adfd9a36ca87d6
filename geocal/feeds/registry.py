"""Feeds by name. A module in `services` is registered by having a `FEEDS` tuple."""

import importlib
import pkgutil
from functools import cache

from geocal.errors import InputError, PollutantAbsent
from geocal.feeds import services
from geocal.feeds.feed import Feed


@cache
def all_feeds() -> dict[str, Feed]:
    """Every feed, by name."""
    modules = pkgutil.iter_modules(services.__path__, f"{services.__name__}.")
    feeds = (feed for module in modules for feed in importlib.import_module(module.name).FEEDS)
    return {feed.name: feed for feed in sorted(feeds, key=lambda feed: feed.name)}


def feed_named(name: str, pollutant: str | None = None, role: str | None = None) -> Feed:
    """The feed of that name. It must have `pollutant` and `role`, where they are given."""
    if name not in all_feeds():
        raise InputError(f"There is no feed {name!r}. Choose from {', '.join(all_feeds())}.")
    feed = all_feeds()[name]
    if role and role != feed.role:
        raise InputError(f"{feed.title} gives {feed.role}, not {role}. Use it for {feed.role}.")
    if pollutant and pollutant not in feed.pollutants:
        raise PollutantAbsent(
            f"{feed.title} has no {pollutant}, only {', '.join(feed.pollutants)}. "
            "Choose another source or pollutant."
        )
    return feed
