"""Reading the newest map at each place, and telling each address what it does not know yet.

Nothing is queued. An address whose last message no longer holds is sent the one that does, so a
failed delivery is tried again by the next run, and never arrives after it has stopped being true.
"""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from geocal.alerts.episodes import Episode, Reading
from geocal.alerts.messages import Wording, addresses, is_understood
from geocal.area import Area
from geocal.errors import GeocalError, InputError
from geocal.mapping.grid import Grid
from geocal.publish import OutputFolder
from geocal.publish.names import hour_files
from geocal.publish.stored import LAYERS, current_summary, read_geotiff
from geocal.readings.boundary import read_boundary
from geocal.settings import Region
from geocal.storage import read_record, sha256, write_record
from geocal.times import HOUR
from geocal.words import counted

log = logging.getLogger(__name__)

# In the private folder.
STATE = "alerts.json"
_EPISODES = TypeAdapter(dict[str, Episode])


def send_alerts(folder: OutputFolder, region: Region, now: pd.Timestamp) -> dict[str, Any]:
    """Send what the newest map calls for, and give the `alerts` of `status.json`.

    That is public, and so may a log be. Both know an alert only by its number. It holds `ok`, and
    the `error` if there was one. A map that is stale at the UTC time `now` sends nothing.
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
    """Describe the alerts, or raise what is wrong with them. A `test` goes to each address."""
    if region.boundary:
        grid = Grid(Area.within(read_boundary(region.boundary), region.crs), region.resolution)
        mapped = grid.surface(np.zeros(len(grid.centres)))
        for number, alert in enumerate(region.alerts, 1):
            if np.isnan(mapped.sample(alert.lon, alert.lat)):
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
    message = Wording(region).trial()
    if failed := [str(number) for number, url in enumerate(urls, 1) if not message.send(url)]:
        raise GeocalError(
            f"The test did not reach address {', '.join(failed)} of {len(urls)}. "
            "To see why, run: apprise -vv -b test URL"
        )
    return f"{places}. Each address took a test message."


def _deliveries(folder: OutputFolder, region: Region, now: pd.Timestamp) -> Iterator[str]:
    """Send what is due, and yield what went wrong."""
    oldest = now - region.map.fresh_hours * HOUR
    wording = Wording(region)
    record = read_record(folder.private / STATE, replaceable=True)
    stored = _EPISODES.validate_python(record.get("episodes", {}))
    keys = [f"{alert.name} {alert.lon} {alert.lat} {alert.above}" for alert in region.alerts]
    episodes = {key: stored.get(key, Episode()) for key in keys}
    readings = _newest_readings(folder, region)
    unreachable = set()

    def save() -> None:
        records = _EPISODES.dump_python(episodes, mode="json")
        write_record(folder.private / STATE, {"episodes": records})

    for index, reading in enumerate(readings):
        alert = region.alerts[index]
        episode = episodes[keys[index]]
        if np.isnan(reading.value):
            yield f"The map has no estimate at the place of alert {index + 1}."
        elif reading.hour >= oldest:
            episode.follow(reading, alert.level(region.scale))
        try:
            urls = addresses(alert)
        except InputError as error:
            yield str(error)
            continue
        for position, url in enumerate(urls, 1):
            digest = sha256(url)
            is_due = (digest in episode.warned) != episode.is_on
            if not (is_due and episode.reading and episode.reading.hour >= oldest):
                continue
            message = wording.news(alert, episode.reading, episode.is_on)
            # A dead service must not cost a timeout for every place.
            if url in unreachable or not message.send(url):
                unreachable.add(url)
                yield f"Delivery to address {position} in {alert.notify_env} failed."
                continue
            episode.warned ^= {digest}
            # At once, so that a run that is killed does not send it again.
            save()
    save()


def _newest_readings(folder: OutputFolder, region: Region) -> list[Reading]:
    """The provisional map, or else the newest hour, at each alert's place, if there is a map."""
    if not (summary := current_summary(folder)):
        return []
    provisional = summary["provisional"]
    hour = pd.Timestamp(summary["start"])
    path = folder.public / "now" if provisional else folder.hour(hour)
    names = hour_files(summary["pollutant"], hour)
    lon = [alert.lon for alert in region.alerts]
    lat = [alert.lat for alert in region.alerts]
    value, low, high = (
        read_geotiff(path / names[file], band, summary["crs"]).sample(lon, lat).tolist()
        for file, band, _ in (LAYERS["estimate"], LAYERS["low"], LAYERS["high"])
    )
    return [
        Reading(hour, *figures, provisional=provisional)
        for figures in zip(value, low, high, strict=True)
    ]
