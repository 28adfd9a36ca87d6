"""The papers' filters. Each blanks values and notes how many, so that no row loses its place."""

from collections.abc import Mapping

import pandas as pd

from geocal.colocation.campaign import Campaign
from geocal.colocation.roles import AUXILIARIES
from geocal.errors import InputError
from geocal.pollutants import conversion
from geocal.readings.hourly import SENTINELS

Ranges = Mapping[str, tuple[float, float]]


def placeholders(values: pd.Series, usual: tuple[float, float] | None = None) -> pd.Series:
    """Which values are a well-known placeholder that stands far from every true reading.

    A raw signal can truly be -200 or 999, but then it takes the values beside those too.
    `usual` is the range of true readings, where it is known from elsewhere.
    """
    suspect = values.isin(SENTINELS)
    low, high = usual or (values[~suspect].min(), values[~suspect].max())
    margin = 0.1 * (high - low)
    return suspect & ~values.between(low - margin, high + margin)


def without_placeholders(inputs: pd.DataFrame, seen: Ranges) -> pd.DataFrame:
    """New readings with placeholders blanked. A few rows alone may not show what is usual."""
    found = {name: placeholders(v) & placeholders(v, seen[name]) for name, v in inputs.items()}
    return inputs.mask(pd.DataFrame(found))


def within(campaign: Campaign, ranges: Ranges) -> Campaign:
    """Blank the values outside each named column's range, whose ends are allowed."""
    table = campaign.columns
    bad = pd.DataFrame(False, table.index, table.columns)
    for name, (low, high) in ranges.items():
        if name not in table:
            raise InputError(f"`ranges` {name!r} is not one of {', '.join(table.columns)}.")
        bad[name] = (table[name] < low) | (table[name] > high)
    return _blanked(campaign, bad, "outside their range")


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
    return {**ranges, campaign.reference_name: (0, 200 / ppb)}


def above_detection_limit(campaign: Campaign, limit: float) -> Campaign:
    """Airify's first filter: blank the reference where it is under its own detection limit."""
    table = campaign.columns
    bad = (table < limit) & (table.columns == campaign.reference_name)
    return _blanked(campaign, bad, "under the reference's detection limit")


def within_sigmas(campaign: Campaign, sigmas: float = 3) -> Campaign:
    """Airify's second filter: blank values this many standard deviations from the device's mean."""
    table = campaign.columns
    by_device = table.groupby(campaign.devices)
    bad = abs(table - by_device.transform("mean")) > sigmas * by_device.transform("std")
    return _blanked(campaign, bad, f"beyond {sigmas:g} standard deviations")


def without_period(
    campaign: Campaign, start: pd.Timestamp, end: pd.Timestamp, id: str | None = None
) -> Campaign:
    """Blank a malfunction, with both its ends, for one device or for all."""
    if id is not None and id not in campaign.devices:
        raise InputError(f"`exclude` names the device {id!r}, but there are {campaign.ids}.")
    during = (campaign.times >= start) & (campaign.times <= end)
    during &= id is None or campaign.devices == id
    return _blanked(campaign, campaign.columns.notna() & during[:, None], f"from {start} to {end}")


def _blanked(campaign: Campaign, bad: pd.DataFrame, reason: str) -> Campaign:
    cleaned = campaign.blanked(bad)
    lost = len(campaign.complete) - len(cleaned.complete)
    return cleaned.noting(f"Rows left out for values {reason}: {lost:,}.") if lost else cleaned
