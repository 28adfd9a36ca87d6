"""The text of a new region file."""

import re
from dataclasses import dataclass

from geocal.feeds import Feed
from geocal.onboarding.services import COPERNICUS
from geocal.provenance import Role


@dataclass(frozen=True)
class Draft:
    """What was chosen for a region. Paths are relative to its file.

    Attributes
    ----------
    boundary_remark : str
        The outline's credit, or the order of a box's numbers.
    feeds : dict
        For each role, the feeds in use and the others that cover the place.
    """

    name: str
    boundary: str | list[float]
    boundary_remark: str
    timezone: str
    resolution: int
    pollutant: str
    out: str
    scale: str
    language: str
    feeds: dict[Role, tuple[list[Feed], list[Feed]]]
    elevation: str | None = None

    def text(self) -> str:
        lines = [
            "# A region for geocal. Paths are relative to this file.",
            "",
            _line("name", self.name, "the title of the maps"),
            _line("boundary", self.boundary, self.boundary_remark),
            _line("timezone", self.timezone),
            _line("pollutant", self.pollutant),
            _line("resolution", self.resolution, "the side of a cell, in metres"),
            _line("out", self.out, "the public folder; its private one goes beside it"),
        ]
        if self.elevation:
            lines += [f"# From the {COPERNICUS.credit}.", _line("elevation", self.elevation)]
        lines += [
            "",
            "[map]",
            _line("scale", self.scale, "the index whose colours are used"),
            _line("language", self.language, '"auto" is the visitor\'s own'),
        ]
        for role, (chosen, _) in self.feeds.items():
            for feed in chosen:
                lines += ["", f"[[{role}]]", _line("feed", feed.name, describe(feed))]
        others = [(role, feed) for role, (_, rest) in self.feeds.items() for feed in rest]
        if others:
            lines += ["", "# These cover the place too, and may repeat the instruments above."]
        for role, feed in others:
            lines += [f"# [[{role}]]", f"# {_line('feed', feed.name, describe(feed))}"]
        return "\n".join(lines) + "\n"


def describe(feed: Feed) -> str:
    key = f"a {'paid ' if feed.points_per_dollar else ''}key in {feed.key_env}"
    return f"{feed.title}; needs {key if feed.key_env else 'no key'}"


def _line(key: str, value: str | int | list[float], remark: str = "") -> str:
    r"""
    >>> print(_line("name", 'a "b"\n', "why"))
    name = "a \u0022b\u0022\u000a"  # why
    """
    if isinstance(value, str):
        escaped = re.sub(r'["\\\x00-\x1f\x7f]', lambda found: f"\\u{ord(found[0]):04x}", value)
        value = f'"{escaped}"'
    return f"{key} = {value}  # {remark}" if remark else f"{key} = {value}"
