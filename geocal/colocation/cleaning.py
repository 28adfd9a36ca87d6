"""The papers' filters, and instruments that are plainly broken.

Each step blanks values and notes how many, so that no row loses its place.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from geocal.colocation.campaign import FEWEST_ROWS, Campaign
from geocal.colocation.estimators.parametric import residuals
from geocal.colocation.roles import AUXILIARIES, cell_columns
from geocal.colocation.rows import STUCK_READINGS, STUCK_TIME, runs
from geocal.errors import InputError
from geocal.pollutants import conversion

Ranges = Mapping[str, tuple[float, float]]
# Instruments disagree where a line between them errs this many times as much as usual.
DISAGREEMENT = 2
# Off the scale is this many interquartile ranges beyond a quartile. An error code, which is the
# same extreme value again and again, need only be Tukey's "far out".
OFF_SCALE = 10
FAR_OUT = 3
CODE_REPEATS = 3
# A sensor has seen an event if it shows this share of it. In smoke, most show far more.
SEEN = 0.1


def within(campaign: Campaign, ranges: Ranges, reason: str = "outside their range") -> Campaign:
    """Blank the values outside each named column's range, whose ends are allowed."""
    table = campaign.columns.copy()
    for name, ends in ranges.items():
        if name not in table:
            raise InputError(f"`ranges` {name!r} is not one of {', '.join(table.columns)}.")
        table[name] = table[name].where(table[name].between(*ends))
    return _filtered(campaign, table, reason)


def sahu_ranges(campaign: Campaign) -> Ranges:
    """Sahu's limits: 0 to 200 ppb, 1 to 50 °C, 1 to 100% and 1 to 400 mV."""
    by_role = {"temperature": (1, 50), "rh": (1, 100)}
    for gas, auxiliary in AUXILIARIES.items():
        if auxiliary in campaign.roles:
            by_role |= {gas: (1, 400), auxiliary: (1, 400)}
    ppb = conversion(campaign.pollutant, campaign.unit, "ppb")
    if ppb is None:
        raise InputError("`sahu_ranges` is for gases, and needs the reference's `unit`.")
    ranges = {
        campaign.roles[role]: ends for role, ends in by_role.items() if role in campaign.roles
    }
    return ranges | {campaign.reference.name: (0, 200 / ppb)}


def above_detection_limit(campaign: Campaign, limit: float) -> Campaign:
    """Airify's first filter: blank the reference where it is under its own detection limit."""
    ranges = {campaign.reference.name: (limit, np.inf)}
    return within(campaign, ranges, "under the reference's detection limit")


def within_sigmas(campaign: Campaign, sigmas: float = 3) -> Campaign:
    """Airify's second filter: blank values this many standard deviations from the device's mean."""
    table = campaign.columns
    by_device = table.groupby(level="device")
    bad = abs(table - by_device.transform("mean")) > sigmas * by_device.transform("std")
    return _filtered(campaign, table.mask(bad), f"beyond {sigmas:g} standard deviations")


def without_period(
    campaign: Campaign, start: pd.Timestamp, end: pd.Timestamp, id: str | None = None
) -> Campaign:
    """Blank a malfunction, with both its ends, for one device or for all."""
    during = (campaign.times >= start) & (campaign.times <= end)
    during &= not id or campaign.devices == id
    table = campaign.columns.copy()
    table.loc[during] = np.nan
    return _filtered(campaign, table, f"from {start} to {end}")


def _filtered(campaign: Campaign, table: pd.DataFrame, reason: str) -> Campaign:
    cleaned = replace(campaign, columns=table)
    lost = len(campaign.complete) - len(cleaned.complete)
    return cleaned.noting(f"Rows left out for values {reason}: {lost:,}.") if lost else cleaned


def without_faults(campaign: Campaign) -> Campaign:
    """Blank a stuck reference or signal, and a reference off its scale in air that looked usual."""
    if len(campaign.complete) < FEWEST_ROWS:
        return campaign
    table = campaign.columns
    name = campaign.reference.name
    watched = [name, *cell_columns(campaign.inputs.columns, campaign.roles)]
    # A column that never changes is refused by name, later.
    standing = {each: _standing(table[each]) for each in watched if table[each].nunique() > 1}
    extreme, is_code = _off_scale(campaign)
    suspect = np.any([extreme, *(found["long"] for found in standing.values())], axis=0)
    if not suspect.any():
        return campaign
    error = _line_errors(campaign, suspect)
    squared = pd.Series(error**2)
    too_much = DISAGREEMENT**2 * squared[~suspect].mean()

    for column, found in standing.items():
        disagree = squared.groupby(found["run"]).transform("mean") > too_much
        stuck = (found["long"] & (disagree | ~found["natural"])).to_numpy()
        ids = ", ".join(sorted(campaign.devices[stuck].unique()))
        whose = f" of {ids}" if column != name and len(campaign.ids) > 1 else ""
        campaign = _left_out(campaign, column, stuck, f"{whose} was stuck")

    excess = campaign.reference.to_numpy() - table[name].median()
    unseen = extreme & (error * excess > (1 - SEEN) * excess**2)
    disputed = (*campaign.disputed, *campaign.times[unseen & ~is_code].unique())
    fault = " was far off its scale while the sensor saw nothing like it,"
    return replace(_left_out(campaign, name, unseen, fault), disputed=disputed)


def _left_out(campaign: Campaign, column: str, bad: np.ndarray, fault: str) -> Campaign:
    """Blank some values of a column, with a note of what they were and when."""
    if not bad.any():
        return campaign
    table = campaign.columns.copy()
    values = _span([f"{end:g}" for end in table[column][bad].agg(["min", "max"])])
    times = _span(campaign.times[bad][[0, -1]].strftime("%Y-%m-%d %H:%M"))
    table.loc[bad, column] = np.nan
    note = f"Rows left out because {column}{fault} at {values} ({times}): {bad.sum():,}."
    return replace(campaign, columns=table).noting(note)


def _span(ends: list[str]) -> str:
    return " to ".join(dict.fromkeys(ends))


def _standing(values: pd.Series) -> pd.DataFrame:
    """The `runs`, and whether each is `long` enough to suspect.

    One is `natural` if its value also repeats in short runs, as at a floor or a coarse resolution.
    """
    found = runs(values)
    # A slower instrument's values may be copied onto several rows each.
    copies = found["readings"][found["change"] != 0].median()
    long = (found["readings"] >= STUCK_READINGS * copies) & (found["lasts"] >= STUCK_TIME)
    repeating = found["value"][~long & (found["readings"] > copies)]
    return found.assign(long=long, natural=found["value"].isin(repeating))


def _off_scale(campaign: Campaign) -> tuple[np.ndarray, np.ndarray]:
    """Which references are far from the usual ones, and which of those look like an error code."""
    reference = campaign.reference.to_numpy()
    least, low, high, most = np.nanquantile(reference, [0, 0.25, 0.75, 1])
    beyond = np.maximum(reference - high, low - reference) / ((high - low) or np.inf)
    codes = [
        end for end in (least, most) if campaign.times[reference == end].nunique() >= CODE_REPEATS
    ]
    is_code = np.isin(reference, codes) & (beyond > FAR_OUT)
    return is_code | (beyond > OFF_SCALE), is_code


def _line_errors(campaign: Campaign, suspect: np.ndarray) -> np.ndarray:
    """The reference less a line on the inputs, fitted to each device's other rows, or NaN."""
    inputs = campaign.inputs.to_numpy()
    reference = campaign.reference.to_numpy()
    sound = campaign.complete[~suspect[campaign.complete]]
    error = np.full(len(reference), np.nan)
    for device in campaign.ids if len(sound) >= FEWEST_ROWS else ():
        own = campaign.devices == device
        rows = sound[own[sound]]
        error[own] = residuals(inputs, reference, rows if len(rows) >= FEWEST_ROWS else sound)[own]
    return error
