"""Reading the newest map at each place, and telling each address what it does not know yet.

Nothing is queued. An address whose last message no longer holds is sent the one that does, so a
failed delivery is tried again by the next run, and never arrives after it has stopped being true.
"""

import logging
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from geocal.alerts.episodes import Episode, Reading
from geocal.alerts.messages import addresses, is_understood, news, trial
from geocal.area import is_inside
from geocal.errors import GeocalError, InputError
from geocal.publish import OutputFolder
from geocal.publish.names import hour_files
from geocal.publish.stored import current_summary, read_geotiff
from geocal.readings.boundary import read_boundary
from geocal.settings import Region
from geocal.settings.alerts import Alert
from geocal.storage import read_record, sha256, write_record
from geocal.times import HOUR
from geocal.words import counted

log = logging.getLogger(__name__)

# In the private folder.
STATE = "alerts.json"
# The file and band of the estimate, and of each end of its interval.
BANDS = ("estimate", 1), ("interval", 1), ("interval", 2)
_EPISODES = TypeAdapter(dict[str, Episode])


def send_alerts(folder: OutputFolder, region: Region, now: pd.Timestamp) -> dict[str, Any]:
    """Send the warnings and all-clears that the newest map calls for.

    Parameters
    ----------
    folder : OutputFolder
        Its private folder keeps what each address was last told.
    region : Region
    now : pandas.Timestamp
        In UTC. A map that is stale at this time sends nothing.

    Returns
    -------
    dict
        The `alerts` of `status.json`: `ok`, and the `error` if there was one. That is public, and
        so may a log be, so both know an alert only by its number.
    """
    errors: list[str] = []
    try:
        errors.extend(_deliveries(folder, region, now))
    except (GeocalError, OSError) as error:
        log.warning("Alerts: %s", error)
        errors.append("The alerts could not be worked out. See the log.")
    problems = " ".join(dict.fromkeys(errors))
    if problems:
        log.warning("Alerts: %s", problems)
    return {"ok": not problems, "error": problems or None}


def check_alerts(region: Region, offline: bool, test: bool) -> str:
    """Describe a region's alerts in a sentence, or raise what is wrong with them.

    With `offline` the addresses are not looked at. With `test` a message goes to each.
    """
    if region.boundary:
        boundary = read_boundary(region.boundary)
        for number, alert in enumerate(region.alerts, 1):
            if not is_inside(boundary, alert.lon, alert.lat):
                raise InputError(f"Alert {number} is outside the region. Check its lon and lat.")
    places = counted(len(region.alerts), "place")
    if offline:
        return f"{places}; the addresses were not looked at."
    urls = dict.fromkeys(url for alert in region.alerts for url in addresses(alert))
    for number, url in enumerate(urls, 1):
        if not is_understood(url):
            raise InputError(f"The alerts' address {number} is not an Apprise URL. Check its form.")
    if not test:
        return f"{places}, all with addresses. No test was sent."
    message = trial(region)
    if failed := [str(number) for number, url in enumerate(urls, 1) if not message.send(url)]:
        raise GeocalError(
            f"The test did not reach address {', '.join(failed)} of {len(urls)}. "
            "To see why, run: apprise -vv -b test URL"
        )
    return f"{places}. Each address took a test message."


def _deliveries(folder: OutputFolder, region: Region, now: pd.Timestamp) -> Iterator[str]:
    """Send what is due, and yield what went wrong."""
    oldest = now - region.map.fresh_hours * HOUR
    path = folder.private / STATE
    stored = _EPISODES.validate_python(read_record(path, replaceable=True).get("episodes", {}))
    episodes = {key: stored.get(key, Episode()) for key in map(_key, region.alerts)}
    unreachable = set()

    def save() -> None:
        write_record(path, {"episodes": _EPISODES.dump_python(episodes, mode="json")})

    for number, (alert, reading) in enumerate(_newest_readings(folder, region), 1):
        episode = episodes[_key(alert)]
        if math.isnan(reading.value):
            yield f"The map has no estimate at the place of alert {number}."
        elif reading.hour >= oldest:
            episode.follow(reading, alert.level(region.scale))
        try:
            urls = addresses(alert)
        except InputError as error:
            yield str(error)
            continue
        if not episode.reading or episode.reading.hour < oldest:
            continue
        for position, url in enumerate(urls, 1):
            digest = sha256(url)
            if (digest in episode.warned) == episode.is_on:
                continue
            message = news(region, alert, episode.reading, episode.is_on)
            # A dead service must not cost a timeout for every place.
            if url in unreachable or not message.send(url):
                unreachable.add(url)
                yield f"Delivery to address {position} in {alert.notify_env} failed."
                continue
            episode.warned ^= {digest}
            # At once, so that a run that is killed does not send it again.
            save()
    save()


def _key(alert: Alert) -> str:
    return f"{alert.name} {alert.lon} {alert.lat} {alert.above}"


def _newest_readings(folder: OutputFolder, region: Region) -> Iterator[tuple[Alert, Reading]]:
    """Each alert, with the provisional map or else the newest hour there, if there is a map."""
    if not (summary := current_summary(folder)):
        return
    provisional = summary["provisional"]
    hour = pd.Timestamp(summary["start"])
    path = folder.public / "now" if provisional else folder.hour(hour)
    names = hour_files(summary["pollutant"], hour)
    surfaces = [read_geotiff(path / names[file], band, summary["crs"]) for file, band in BANDS]
    for alert in region.alerts:
        value, low, high = (surface.sample(alert.lon, alert.lat).item() for surface in surfaces)
        yield alert, Reading(hour, value, low, high, provisional)
