"""What an alert says, in the site's language, and its way to an Apprise URL."""

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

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


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    kind: Literal["warning", "success", "info"]

    def send(self, url: str) -> bool:
        """Say whether the service took it."""
        import apprise

        service = apprise.Apprise(url)
        return bool(service.notify(self.body, self.title, self.kind, apprise.NotifyFormat.TEXT))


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

    return bool(apprise.Apprise().add(url))


class Wording:
    """The messages of one region, made of the phrases of its web map."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.pollutant = POLLUTANTS[region.pollutant]
        self.language = home_language(region)
        self.phrases = phrases("en", region) | phrases(self.language, region)

    def trial(self) -> Message:
        return Message(self.region.name or "geocal", self._say("alert_test"), "info")

    def news(self, alert: Alert, reading: Reading, is_on: bool) -> Message:
        """A warning, or an all-clear."""
        scale = self.region.scale
        unit = self.pollutant.unit
        shown = tenths(np.array([reading.value, reading.low, reading.high]), scale) / 10
        value, low, high = map(self._number, shown)
        position = int(scale.category(reading.value))
        category = scale.categories[position].name
        start = pd.Timestamp(reading.hour).tz_convert(self.region.timezone or "UTC")
        span = {"day": f"{start:%Y-%m-%d}", "from": f"{start:%H:%M}", "to": f"{start + HOUR:%H:%M}"}
        level = self._number(alert.level(scale))
        lines = [
            self._say("simulated") if self.region.simulated else "",
            f"{alert.name}: {value} {unit}, {self.phrases.get(category, category)}",
            self._say("range", low=low, high=high),
            self._say("hour_span", **span, zone=f"{start:%Z}"),
            self._say("provisional") if reading.provisional else "",
            self._advice("everyone", f"advice_{position + 1}"),
            self._advice("vulnerable", f"sensitive_{position + 1}"),
            self._say("alert_level", level=f"{level} {unit}"),
        ]
        title = self._say("alert_above" if is_on else "alert_clear", place=alert.name)
        return Message(title, "\n".join(filter(None, lines)), "warning" if is_on else "success")

    def _say(self, key: str, **blanks: str) -> str:
        blanks |= {
            "name": self.region.name,
            "pollutant": self.pollutant.label,
            "unit": self.pollutant.unit,
        }
        return re.sub(r"{(\w+)}", lambda blank: blanks[blank[1]], self.phrases.get(key, ""))

    def _advice(self, who: str, key: str) -> str:
        return self._say(key) and f"{self._say(who)} {self._say(key)}"

    def _number(self, value: float) -> str:
        mark = "," if self.language.partition("-")[0] in DECIMAL_COMMA else "."
        return f"{value:.1f}".replace(".", mark)
