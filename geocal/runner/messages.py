"""A run's outcome in a few lines of words."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from geocal.flags import Flag
from geocal.pollutants import POLLUTANTS
from geocal.provenance import ROLES
from geocal.runner.outcome import Outcome
from geocal.settings import Region
from geocal.times import HOUR, iso
from geocal.words import counted

# More stretches of gaps than this are left to `status.json`.
MOST_STRETCHES = 5
YARDSTICKS = {
    "without_sensors": "without the sensors",
    "raw_sensors": "raw sensors",
    "stations_only": "IDW of the stations",
}


def summary(outcome: Outcome, region: Region) -> Iterator[str]:
    """What was mapped, what was left out and how good the maps are."""
    for name, own in outcome.pollutants.items():
        folder = region.out and region.out / name
        lines = summary(own, region.model_copy(update={"pollutant": name, "out": folder}))
        yield from _labelled(name, ["Nothing was mapped."] if own.error else lines)
    if outcome.pollutants:
        return
    simulated = " from simulated readings" if region.simulated else ""
    yield f"{_tally(outcome)} Output{simulated}: {region.out}"
    yield from _troubles(outcome.gaps, outcome.failed)
    if outcome.provisional:
        yield f"Provisional map of {iso(outcome.provisional)} in now/."
    yield from _outlook(outcome)
    for role in ROLES:
        if outcome.flags[role]:
            yield _usage(outcome, role)
    if "map" in (errors := outcome.held_out_rmse):
        others = [
            f"{label} {errors[key]:.1f}" for key, label in YARDSTICKS.items() if key in errors
        ]
        figure = f"{errors['map']:.1f} {POLLUTANTS[region.pollutant].unit}"
        yield f"RMSE at held-out stations: {figure} ({', '.join(others)})."


def changes(outcomes: Iterable[Outcome]) -> Iterator[str]:
    """A watch's log: its first pass, and then only what is new."""
    before = None
    for outcome in outcomes:
        yield from _news(outcome, before)
        before = outcome


def _news(outcome: Outcome, before: Outcome | None) -> Iterator[str]:
    for name, own in outcome.pollutants.items():
        yield from _labelled(name, _news(own, before and before.pollutants.get(name)))
    if outcome.pollutants:
        return
    gaps = {h: why for h, why in outcome.gaps.items() if not before or h not in before.gaps}
    if outcome.mapped or not before:
        yield _tally(outcome)
        yield from _outlook(outcome)
    yield from _troubles(gaps, outcome.failed)
    if outcome.problem != (before and before.problem):
        yield outcome.problem or "All is well again."


def _labelled(pollutant: str, lines: Iterable[str]) -> Iterator[str]:
    return (f"{POLLUTANTS[pollutant].label}: {line}" for line in lines)


def _tally(outcome: Outcome) -> str:
    mapped = f"Mapped {counted(len(outcome.mapped), 'hour')}"
    parts = [f"{mapped} ({_span(outcome.mapped)})" if outcome.mapped else mapped]
    others = {
        f"{len(outcome.unchanged):,} unchanged": outcome.unchanged,
        counted(len(outcome.gaps), "gap"): outcome.gaps,
        f"{len(outcome.failed):,} failed": outcome.failed,
        f"{len(outcome.waiting):,} waiting for stations": outcome.waiting,
    }
    return "; ".join(parts + [words for words, hours in others.items() if hours]) + "."


def _usage(outcome: Outcome, role: str) -> str:
    flags = outcome.flags[role]
    readings = counted(flags.total(), "hourly reading")
    used = f"{role.capitalize()}: used {flags[Flag.OK]:,} of {readings}"
    reasons = ", ".join(f"{n:,} {flag}" for flag, n in flags.most_common() if flag != Flag.OK)
    return f"{used}; left out {reasons}." if reasons else f"{used}."


def _outlook(outcome: Outcome) -> Iterator[str]:
    """What a first live run could not do yet, and what later ones will."""
    if not (outcome.is_first and outcome.mapped):
        return
    if outcome.stations_alone:
        yield (
            f"This first run mapped {counted(len(outcome.stations_alone), 'hour')} from the "
            "stations alone, as it has no sensor readings from then."
        )
    if outcome.provisional:
        yield (
            "The map of now is from the sensors' first snapshot and the newest stations, which "
            "are older. Its interval allows for that."
        )
    yield (
        "Keep it running, with `watch` or every few minutes. Each new hour is mapped when its "
        "stations report, and the maps improve for some days as the sensors gain a history."
    )


def _troubles(
    gaps: Mapping[pd.Timestamp, str], failed: Mapping[pd.Timestamp, str]
) -> Iterator[str]:
    for label, reasons in ("Gap", gaps), ("Failed", failed):
        stretches: list[list[pd.Timestamp]] = []
        for hour in sorted(reasons):
            if reasons.get(hour - HOUR) != reasons[hour]:
                stretches.append([])
            stretches[-1].append(hour)
        for hours in stretches[:MOST_STRETCHES]:
            yield f"{label} {_span(hours)}: {reasons[hours[0]]}"
        if rest := sum(map(len, stretches[MOST_STRETCHES:])):
            yield f"... and {counted(rest, 'more hour')}. status.json lists the latest."


def _span(hours: list[pd.Timestamp]) -> str:
    return iso(hours[0]) if len(hours) == 1 else f"{iso(hours[0])} to {iso(hours[-1])}"
