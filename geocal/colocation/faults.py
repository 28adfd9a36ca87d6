"""Instruments that are plainly broken. A model must not learn from them or be judged on them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from geocal.colocation.campaign import FEWEST_ROWS, Campaign
from geocal.colocation.estimators.parametric import least_squares
from geocal.colocation.roles import cell_columns

# A value is suspect once it has stood this long, and for this many readings.
STUCK_TIME, STUCK_READINGS = pd.Timedelta(hours=6), 6
# Clean air can hold a particle counter at its floor [µg/m³] through a night, but hardly for a day.
FLOOR, STUCK_AT_FLOOR = 1, pd.Timedelta(hours=24)
# Instruments disagree where a line between them errs this many times as much as usual.
DISAGREEMENT = 2
# Off the scale is this many interquartile ranges beyond a quartile. An error code, which is the
# same extreme value again and again, need only be Tukey's "far out".
OFF_SCALE, FAR_OUT, CODE_REPEATS = 10, 3, 3
# A sensor has seen an event if it shows this share of it. In smoke, most show far more.
SEEN = 0.1


def runs(values: pd.Series, devices: np.ndarray) -> pd.DataFrame:
    """For each row, the run of equal values that it is in, among its device's rows by time.

    `values` is indexed by time, in any order. Gaps neither end a run nor count towards it.

    Returns
    -------
    DataFrame
        By position, without rows that lack a time or a value: the `run`'s number, its `readings`,
        how long it `lasts`, and whether the row is its `first`.
    """
    rows = pd.DataFrame(
        {"device": pd.factorize(devices)[0], "time": values.index, "value": values.to_numpy()}
    )
    rows = rows.dropna().sort_values(["device", "time"], kind="stable")
    same_device = rows["device"].diff() == 0
    first = ~(same_device & (rows["value"].diff() == 0))
    gaps = rows["time"].diff().where(same_device)
    step = gaps.where(gaps > pd.Timedelta(0)).groupby(rows["device"]).transform("median")
    run = first.cumsum()
    readings = (gaps != pd.Timedelta(0)).groupby(run).transform("sum")
    return pd.DataFrame(
        {"run": run, "readings": readings, "lasts": readings * step, "first": first}
    )


def steady_times(campaign: Campaign, columns: list[str]) -> dict[str, float]:
    """The longest that each of these signals stayed unchanged while it worked. [s]"""
    found = {name: runs(campaign.inputs[name], campaign.devices) for name in columns}
    longest = {name: rows["lasts"].max() for name, rows in found.items()}
    return {name: time.total_seconds() for name, time in longest.items() if pd.notna(time)}


def stuck_signal(
    values: pd.Series, devices: np.ndarray, steady_s: float, particles: bool
) -> np.ndarray:
    """Which readings repeat for hours, and for twice as long as any did beside the reference."""
    found = runs(values, devices)
    at_floor = particles & (values.to_numpy()[found.index] <= FLOOR)
    stuck = (
        (found["readings"] >= STUCK_READINGS)
        & (found["lasts"] >= np.where(at_floor, STUCK_AT_FLOOR, STUCK_TIME))
        & (found["lasts"] > pd.Timedelta(seconds=2 * steady_s))
        & ~found["first"]
    )
    return stuck.reindex(range(len(values)), fill_value=False).to_numpy()


def without_faults(campaign: Campaign) -> Campaign:
    """Blank a stuck reference or signal, and a reference off its scale in air that looked usual."""
    if len(campaign.complete) < FEWEST_ROWS:
        return campaign
    table, name = campaign.columns, campaign.reference_name
    watched = [name, *cell_columns(campaign.inputs.columns, campaign.roles)]
    # A column that never changes is refused by name, later.
    standing = {c: _standing(table[c], campaign.devices) for c in watched if table[c].nunique() > 1}
    extreme, is_code = _off_scale(campaign.reference, campaign.times)
    suspect = extreme.copy()
    for found in standing.values():
        suspect[found.index] = True
    sound = campaign.complete[~suspect[campaign.complete]]
    if not suspect.any():
        return campaign
    error, usual = np.full(len(table), np.nan), np.nan
    if len(sound) >= FEWEST_ROWS:
        error = _line_errors(campaign, sound)
        usual = np.sqrt(np.mean(error[sound] ** 2))

    bad, notes = pd.DataFrame(False, range(len(table)), table.columns), []
    for column, found in standing.items():
        squared = pd.Series(error[found.index] ** 2, found.index)
        disagree = squared.groupby(found["run"]).transform("mean") > (DISAGREEMENT * usual) ** 2
        bad.loc[found.index[disagree | ~found["natural"]], column] = True
        if (stuck := table[column][bad[column].to_numpy()]).size:
            ids = ", ".join(sorted(set(campaign.devices[bad[column]])))
            whose = f" of {ids}" if column != name and len(campaign.ids) > 1 else ""
            notes.append(f"Rows left out because {column}{whose} was stuck at {_listed(stuck)}")

    excess = campaign.reference - np.nanmedian(campaign.reference)
    unseen = extreme & ~bad[name].to_numpy() & (error * np.sign(excess) > (1 - SEEN) * abs(excess))
    if unseen.any():
        bad[name] |= unseen
        notes.append(
            f"Rows left out because {name} was far off its scale while the sensor saw nothing "
            f"like it, at {_listed(table[name][unseen])}"
        )
    if not notes:
        return campaign
    disputed = campaign.times[unseen & ~is_code].unique()
    return replace(campaign.blanked(bad), disputed=(*campaign.disputed, *disputed)).noting(*notes)


def _standing(values: pd.Series, devices: np.ndarray) -> pd.DataFrame:
    """The `runs` that are long enough to suspect.

    One is `natural` if its value also repeats in short runs, as at a floor or a coarse resolution.
    """
    found = runs(values, devices)
    found["value"] = values.to_numpy()[found.index]
    # A slower instrument's values may be copied onto several rows each.
    copies = found.loc[found["first"], "readings"].median()
    long = (found["readings"] >= STUCK_READINGS * copies) & (found["lasts"] >= STUCK_TIME)
    repeating = found.loc[~long & (found["readings"] > copies), "value"]
    return found[long].assign(natural=lambda rows: rows["value"].isin(repeating))


def _off_scale(reference: np.ndarray, times: pd.DatetimeIndex) -> tuple[np.ndarray, np.ndarray]:
    """Which values are far from the usual ones, and which of those look like an error code."""
    low, high = np.nanquantile(reference, [0.25, 0.75])
    beyond = np.maximum(reference - high, low - reference) / ((high - low) or np.inf)
    is_code = np.zeros(len(reference), dtype=bool)
    for end in np.nanmin(reference), np.nanmax(reference):
        if times[reference == end].nunique() >= CODE_REPEATS:
            is_code |= (reference == end) & (beyond > FAR_OUT)
    return is_code | (beyond > OFF_SCALE), is_code


def _line_errors(campaign: Campaign, sound: np.ndarray) -> np.ndarray:
    """The reference less a line on the inputs, fitted to each device's sound rows."""
    inputs, error = campaign.inputs.to_numpy(), np.full(len(campaign.reference), np.nan)
    for device in campaign.ids:
        own = campaign.devices == device
        rows = sound[own[sound]] if own[sound].sum() >= FEWEST_ROWS else sound
        line = least_squares(inputs[rows], campaign.reference[rows])
        error[own] = campaign.reference[own] - line[0] - inputs[own] @ line[1:]
    return error


def _listed(values: pd.Series) -> str:
    """The values, their times and their number, to end a note."""
    low, high = values.min(), values.max()
    span = f"{low:g}" if low == high else f"{low:g} to {high:g}"
    first, last = (f"{time:%Y-%m-%d %H:%M}" for time in values.index[[0, -1]])
    return f"{span} ({first if first == last else f'{first} to {last}'}): {len(values):,}."
