"""What an alert says, in the site's language, and its way to an Apprise URL."""

import os
import re
from importlib.util import find_spec
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from geocal.alerts.episodes import Reading
from geocal.errors import InputError
from geocal.pollutants import POLLUTANTS
from geocal.publish.web.parts import tenths
from geocal.publish.web.words import home_language, phrases
from geocal.settings import Region
from geocal.settings.alerts import Alert
from geocal.times import HOUR

DECIMAL_COMMA = ("de", "es", "fr", "nl", "pl")
# The phrase that names a group of people, and how the keys of its advice begin.
ADVICE = {"everyone": "advice", "vulnerable": "sensitive"}
BLANK = re.compile(r"{(\w+)}")


class Message(NamedTuple):
    """Its parts are in the order in which Apprise takes them."""

    body: str
    title: str
    kind: Literal["warning", "success", "info"]

    def send(self, url: str) -> bool:
        """Say whether the service took it."""
        import apprise

        return bool(apprise.Apprise(url).notify(*self, apprise.NotifyFormat.TEXT))


def addresses(alert: Alert) -> list[str]:
    """The Apprise URLs that an alert goes to. They hold secrets, so no message may quote them."""
    if not find_spec("apprise"):
        raise InputError('Alerts need an extra: pip install "geocal[alerts]".')
    listed = os.environ.get(alert.notify_env, "").strip()
    if "://" not in listed:
        raise InputError(f"Set {alert.notify_env} to the Apprise URLs that alerts go to.")
    # One URL may have commas of its own, between its recipients.
    return list(dict.fromkeys(re.split(r"[\s,;]+(?=\w+://)", listed)))


def is_understood(url: str) -> bool:
    """Whether Apprise knows the service, and finds in a URL all that it needs. Nothing is sent."""
    import apprise

    return bool(apprise.Apprise(url))


def trial(region: Region) -> Message:
    """The message that tests an address."""
    return Message(_phrases(region, {})["alert_test"], region.name or "geocal", "info")


def news(region: Region, alert: Alert, reading: Reading, is_on: bool) -> Message:
    """A warning, or an all-clear."""
    scale = region.scale
    unit = POLLUTANTS[region.pollutant].unit
    mark = "," if home_language(region).partition("-")[0] in DECIMAL_COMMA else "."
    shown = tenths(np.array([reading.value, reading.low, reading.high]), scale) / 10
    figures = *shown, alert.level(scale)
    value, low, high, level = (f"{figure:.1f}".replace(".", mark) for figure in figures)
    start = pd.Timestamp(reading.hour).tz_convert(region.timezone or "UTC")
    blanks = {
        "place": alert.name,
        "low": low,
        "high": high,
        "level": f"{level} {unit}",
        "day": start.strftime("%Y-%m-%d"),
        "from": start.strftime("%H:%M"),
        "to": (start + HOUR).strftime("%H:%M"),
        "zone": start.strftime("%Z"),
    }
    said = _phrases(region, blanks)
    position = int(scale.category(reading.value))
    category = scale.categories[position].name
    lines = [said["simulated"]] if region.simulated else []
    lines.append(f"{alert.name}: {value} {unit}, {said.get(category, category)}")
    lines += said["range"], said["hour_span"]
    if reading.provisional:
        lines.append(said["provisional"])
    for group, key in ADVICE.items():
        if advice := said.get(f"{key}_{position + 1}"):
            lines.append(f"{said[group]} {advice}")
    lines.append(said["alert_level"])
    title = said["alert_above" if is_on else "alert_clear"]
    return Message("\n".join(lines), title, "warning" if is_on else "success")


def _phrases(region: Region, blanks: dict[str, str]) -> dict[str, str]:
    """The phrases of a region's web map in its home language, with their blanks filled in."""
    pollutant = POLLUTANTS[region.pollutant]
    known = {"name": region.name, "pollutant": pollutant.label, "unit": pollutant.unit} | blanks
    said = phrases("en", region) | phrases(home_language(region), region)
    return {key: BLANK.sub(lambda blank: known.get(blank[1], ""), said[key]) for key in said}
