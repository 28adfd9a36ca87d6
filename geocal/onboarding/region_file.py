"""What was chosen for a new region, and the text of its file."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from geocal.feeds import Feed
from geocal.onboarding.nominatim import Place
from geocal.onboarding.services import COPERNICUS_CREDIT, OPENSTREETMAP_CREDIT


@dataclass
class NewRegion:
    """The first attributes are the keys of its file, in which paths are relative.

    Attributes
    ----------
    feeds, other_feeds : list of Feed
        Those that it uses, and the others that cover the place.
    place : Place or None
        Which of the `matches` of its name was taken. None for an outline that the user gave.
    files : list of Path
        Those that were written, its own first.
    """

    name: str
    boundary: str | list
    timezone: str
    resolution: int
    pollutant: str
    out: str
    scale: str
    language: str
    feeds: list[Feed]
    other_feeds: list[Feed]
    countries: list[str]
    place: Place | None
    matches: list[Place]
    elevation: str = ""
    places: str = ""
    files: list[Path] = field(default_factory=list)

    def text(self) -> str:
        templates = Environment(loader=PackageLoader("geocal.onboarding", ""), trim_blocks=True)
        templates.filters["toml"] = _toml
        return templates.get_template("region.toml.jinja").render(
            vars(self),
            describe=self.describe,
            openstreetmap=OPENSTREETMAP_CREDIT,
            copernicus=COPERNICUS_CREDIT,
        )

    def describe(self, feed: Feed) -> str:
        key = f"a {'paid ' if feed.points_per_dollar else ''}key in {feed.key_env}"
        words = f"{feed.title}; needs {key if feed.key_env else 'no key'}"
        if set(self.countries) & set(feed.unverified_countries):
            words += "; unverified here: if `geocal check` finds no readings, use another feed"
        return words


def _toml(value: Any) -> str:
    """TOML writes text and lists as JSON does, but escapes one more control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
