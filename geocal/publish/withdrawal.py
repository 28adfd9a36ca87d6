"""Taking out of earlier hours what may no longer be published. Their estimates stay."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from geocal.errors import GeocalError
from geocal.flags import Flag
from geocal.mapping.grid import Grid
from geocal.mapping.result import HourResult
from geocal.pollutants import POLLUTANTS
from geocal.progress import Checkpoint
from geocal.provenance import ROLES, Provenance
from geocal.publish import stored
from geocal.publish.folder import OutputFolder
from geocal.publish.names import hour_files
from geocal.publish.ownership import is_report
from geocal.publish.policy import Policy, newest_sources
from geocal.publish.refresh import remove_instruments
from geocal.publish.reports import remove_sensor_pages
from geocal.publish.summary import StoredSummary, is_on
from geocal.publish.writer import Writer
from geocal.settings import Region
from geocal.spreadsheet import read_csv
from geocal.words import counted

log = logging.getLogger(__name__)

# A file by which each product that can show single sensors is known to be there.
REWRITTEN = {"points": "sensors", "map": "map", "coefficients": "slope"}
UNCHANGED = ("estimate", "interval", "style", "interval_style", "categories", "categories_style")
COLUMNS: dict[str, type] = dict.fromkeys(("id", "source", "flag"), str)
COLUMNS |= dict.fromkeys(("lon", "lat", "raw", "value", "intercept", "slope"), float)


def withdraw(
    writer: Writer, current: Sequence[Provenance], checkpoint: Checkpoint = lambda: None
) -> int:
    """Rewrite the hours that show more than the policy allows, and count them.

    The work stays due for as long as the folder lacks hours that a restore did not fetch.
    """
    folder = writer.folder
    current = current or newest_sources(folder)
    # They can name a sensor whose hours have since been deleted.
    remove_sensor_pages(folder.public)
    count = 0
    in_use = []
    for hour in reversed(folder.hours()):
        checkpoint()
        try:
            if not _withdraw_hour(writer, hour, current):
                continue
        except PermissionError:
            in_use.append(folder.hour(hour))
        if not count:
            for report in filter(is_report, folder.public.glob("reports/**/*.html")):
                report.unlink()
        count += 1
    if in_use or stored.summary_if_any(folder.public / "latest") != stored.newest_summary(folder):
        remove_instruments(folder.public / "latest")
    if in_use:
        raise GeocalError(f"{in_use[0]} shows what may not be published, but is in use. Close it.")
    if count:
        log.warning("Withdrew what may not be published from %s.", counted(count, "hour"))
    folder.remember(withdrawing=bool(folder.unfetched_hours()))
    return count


def finish_withdrawal(folder: OutputFolder) -> None:
    """Do what a run left due, with the settings that it recorded. The caller holds the folder."""
    area = folder.area()
    newest = stored.newest_summary(folder)
    if area and newest:
        region = Region.checked(folder.recall().get("look", {}))
        withdraw(Writer(folder, region, Grid(area, newest["resolution_m"]), Policy.of(folder)), [])


def _withdraw_hour(writer: Writer, start: pd.Timestamp, current: Sequence[Provenance]) -> bool:
    """Rewrite an hour if it shows more than the policy allows, and say whether it did."""
    policy = writer.policy
    path = writer.folder.hour(start)
    if (summary := stored.summary_if_any(path)) is None:
        return False
    before = [Provenance.from_entry(entry) for entry in summary.get("sources", [])]
    sources = policy.restrict(before, current)
    # A restricted source's devices may have come in another source then.
    lacking = policy.restrictions.keys() - {policy.identity(source.name) for source in before}
    moved = [s for s in policy.restrict(current) if policy.identity(s.name) in lacking]
    named = _named(path, summary)
    moved = [source for source in moved if any(device in source.devices for _, device in named)]
    hidden = {name: policy.hidden_in(name, sources) for name in {name for name, _ in named}}
    if not (
        moved
        or list(sources) != before
        or any(device in hidden[name] for name, device in named)
        or _predates_rules(summary)
    ):
        return False

    names = hour_files(summary["pollutant"], start)
    present = {key for key, name in names.items() if (path / name).exists()}
    products = {product for product, key in REWRITTEN.items() if key in present}
    products |= {"catalog"} if (path / "item.json").exists() else set()
    drawable = {"estimate", "sensors"} <= present and is_on(summary, writer.grid)
    result = _read_hour(writer.folder, start, writer.grid, drawable)
    for source in moved:
        ours = result.sensors["id"].isin(list(source.devices))
        result.sensors["source"] = result.sensors["source"].astype(object).mask(ours, source.name)
    revised = cast(StoredSummary, result.summary)
    revised["revision"] += 1
    revised["fingerprint"] = summary.get("fingerprint", "") if drawable else ""
    if not drawable:
        # The page cannot be drawn from what is stored, so a run that reaches the hour makes it.
        products -= {"map", "coefficients"}
    unchanged = [path / names[key] for key in UNCHANGED if key in present]
    writer.store(replace(result, sources=(*sources, *moved)), products, unchanged)
    return True


def _predates_rules(summary: StoredSummary) -> bool:
    """Hours without `files` list indoor sensors, and draw restricted ones in the raw layer."""
    private = summary["privacy"]["withheld"] or Flag.INDOOR in summary["counts"]["sensors"]
    return "files" not in summary and bool(private)


def _named(path: Path, summary: StoredSummary) -> set[tuple[str, str]]:
    """The source and id of each sensor that an hour's public files name."""
    named = {(entry.get("source") or "", entry["id"]) for entry in summary["attention"]}
    if (path / "sensors.csv").exists():
        table = read_csv(path / "sensors.csv").reindex(columns=["source", "id"]).fillna("")
        named.update(zip(table["source"].tolist(), table["id"].tolist(), strict=True))
    elif (script := path / "map/instruments.js").exists():
        text = script.read_text(encoding="utf-8")
        rows = json.JSONDecoder().raw_decode(text, text.index("{"))[0]["sensors"]["data"]
        named.update(("", row[0]) for row in rows)
    return named


def _read_hour(folder: OutputFolder, start: pd.Timestamp, grid: Grid, drawable: bool) -> HourResult:
    """As much of an hour's result as is stored, with the private tables where there are any."""
    summary = stored.read_summary(folder, start, private=True)
    empty = pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
    tables = stored.read_tables(folder, start, private=True)
    sensors, stations = (
        stored.with_positions(tables.get(role, empty), grid.area.metric_crs) for role in ROLES
    )
    blank = grid.surface(np.array(np.nan))
    surface, low, high = stored.read_estimate(folder, start).values() if drawable else [blank] * 3
    pollutant = POLLUTANTS[summary["pollutant"]]
    return HourResult(start, pollutant, grid, surface, low, high, blank, sensors, stations, summary)
