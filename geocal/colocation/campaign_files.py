"""Campaigns from users' files, and calibrated tables for them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from geocal.colocation.alignment import align, averaged, duration, in_words
from geocal.colocation.campaign import Campaign, refuse_idle_options, usual_offset
from geocal.colocation.cleaning import without_faults
from geocal.colocation.device_files import DeviceFile, stacked, stated_units
from geocal.colocation.model import Model
from geocal.colocation.rows import (
    DEVICE,
    NO_TIME,
    TIME,
    distinct,
    placeholders,
    shifted,
    times_of,
    usual_step,
)
from geocal.errors import InputError
from geocal.readings import containers
from geocal.readings.containers import Source
from geocal.readings.headers import spelled
from geocal.settings import FileOptions
from geocal.times import DAY, HOUR

logger = logging.getLogger(__name__)


def read_campaign(
    data: Source,
    *,
    reference: str,
    inputs: Sequence[str],
    time: str | None = None,
    id: str | None = None,
    reference_file: Source | None = None,
    reference_time: str | None = None,
    average: str | None = None,
    offset: str | None = None,
    options: FileOptions | None = None,
    reference_options: FileOptions | None = None,
    **description: Any,
) -> Campaign:
    """Read a co-location from tables in any usual form.

    Parameters
    ----------
    data
        The sensors' files. Those that overlap in time are different devices, named after the files.
    reference, inputs, time, id
        Headers. The last two are looked for if they are not given.
    reference_file, reference_time
        The reference's own files, if it has them, and their time column. Inputs that `data`
        lacks, such as wind, are taken from them too.
    average
        A period such as "1h". By default that of the slower instrument.
    offset
        How much later the reference is stamped, such as "10min", or "auto" to find out. That is
        the default for a `reference_file`; rows of one table are taken as paired.
    options, reference_options
        How to read the files. The campaign's days and hours are those of the sensors' clock: that
        of their `timezone`, if they have one.
    **description
        `pollutant`, `unit`, `roles` and `cells`, as for `Campaign.from_table`.

    Returns
    -------
    Campaign
        Its `notes` say what was shifted, averaged or left out.

    Examples
    --------
    >>> from geocal.colocation import simulate_colocation
    >>> table = simulate_colocation(days=2, step="10min")
    >>> campaign = read_campaign(table, reference="no2_ppb", inputs=["no2_mv"], average="1h")
    >>> campaign.notes
    ('Readings are averaged over 1 h; a mean needs 75% of them.',)
    """
    options = options or FileOptions()
    reference_options = reference_options or options
    length = None if average is None else duration(average, "`average`")
    lag = None if offset in (None, "auto") else duration(str(offset), "`offset`")
    if reference_time and reference_file is None:
        raise InputError("`reference_time` has no effect without `reference_file`.")
    files = others = [DeviceFile(each, options, time, id) for each in containers(data)]
    if reference_file is not None:
        found = containers(reference_file)
        others = [DeviceFile(each, reference_options, reference_time, None) for each in found]
    zoned = _zoned(files)
    unzoned = None
    if zoned != _zoned(others):
        unzoned = "the reference" if zoned else "the sensor"
    notes = []
    utc_offset = NO_TIME
    if zoned:
        zone = options.timezone or reference_options.timezone
        utc_offset = usual_offset(pd.concat(file.times for file in files), zone)
        clock = f"UTC{utc_offset / HOUR:+g}" if zone else "UTC; for local ones, give the time zone"
        notes.append(f"Days and hours are those of {clock}.")

    # The header in full may tell the unit, which the user need not have typed.
    header = others[0].header(reference, "`reference`")
    lacking = [name for name in inputs if not spelled(files[0].cells, name)]
    borrowed = [name for name in lacking if spelled(others[0].cells, name)]
    own = [name for name in dict.fromkeys(inputs) if name not in borrowed]
    if not own or (others is files and header in map(files[0].header, own)):
        raise InputError(f"`inputs` must name the sensor's columns, and not {header!r}.")
    # Both instruments may call their column the same.
    reference = f"reference {header}" if header in inputs else header
    sensors = _sound_rows(files, own if others is not files else [*own, header], utc_offset, notes)
    if others is not files:
        truth = _sound_rows(others, [header, *borrowed], utc_offset, notes)
        sensors = align(sensors, truth.rename(columns={header: reference}), notes, lag, unzoned)
    elif offset is not None or not _same_rate(sensors[own], sensors[[header]]):
        # In one table, each device has its own reference beside it.
        devices = sensors.groupby(level="device")
        sensors = pd.concat(align(rows[own], rows[[header]], notes, lag) for _, rows in devices)

    table = sensors.reset_index(names=[DEVICE, TIME])
    campaign = Campaign.from_table(
        table, time=TIME, id=DEVICE, reference=reference, inputs=inputs, **description
    ).noting(*notes)
    if length is not None:
        # A mean would dilute a fault until it passed for a reading.
        campaign = averaged(without_faults(campaign), length)
    units = stated_units(files, own, {}) | stated_units(others, borrowed, {})
    return replace(
        campaign,
        utc_offset=utc_offset,
        layout={"time": time, "id": id, "missing": list(options.missing), "units": units},
        files=tuple(file.origin.name.name for file in files),
        effects=frozenset(pair for file in files + others for pair in file.effects),
    )


def calibrate_files(
    model: Model,
    data: Source,
    time: str | None = None,
    id: str | None = None,
    options: FileOptions | None = None,
) -> pd.DataFrame:
    """Every row of `data` as it was written, in order, with the columns of `Model.apply` added.

    A table with a row for each parameter comes out with a row for each time. A file whose header
    states another unit than the model's, such as °F for °C, is refused.

    Parameters
    ----------
    model : Model
        From `fit` or `load_model`.
    data
        The sensors' files, in any form that `read_campaign` takes.
    time, id : str, optional
        Headers. By default those that the model was fitted with.
    options : FileOptions, optional
        How to read the files. The model adds the markers of missing values that it was fitted with.

    Returns
    -------
    DataFrame
        The cells as they were written, then `calibrated`, in the model's `unit`, and the rest.

    Examples
    --------
    >>> from geocal import colocation
    >>> table = colocation.calibrate_files(colocation.load_model("no2.skops"), "deployed.csv")
    """
    layout = model.description.layout
    options = options or FileOptions()
    options = options.model_copy(update={"missing": (*options.missing, *layout.get("missing", ()))})
    timed = bool(model.lookback or time)
    files = [DeviceFile(each, options, time, id, layout, timed) for each in containers(data)]
    refuse_idle_options(frozenset(pair for file in files for pair in file.effects))
    inputs = stacked(files, model.inputs, known=model.description.devices)
    stated_units(files, model.inputs, layout.get("units", {}))
    added = model.calibrate(model.without_placeholders(inputs))
    if any(file.cells.columns.has_duplicates for file in files[1:]):
        raise InputError("Files with a repeated header cannot be joined. Apply them one by one.")
    cells = pd.concat([file.for_csv() for file in files], ignore_index=True)
    if taken := [name for name in added if name in cells]:
        raise InputError(f"The data already has a column {taken[0]!r}. Rename or remove it first.")
    step = usual_step(inputs)
    fitted = pd.Timedelta(seconds=model.description.step_s)
    if NO_TIME < 2 * step < fitted:
        logger.warning(
            "Rows are %s apart, but the model's interval is for means over %s.",
            in_words(step),
            in_words(fitted),
        )
    return pd.concat([cells, added], axis="columns")


def _zoned(files: list[DeviceFile]) -> bool:
    """Whether the times of one side's files have a zone. They must agree."""
    kinds = {file.zoned: file.origin for file in files}
    if len(kinds) > 1:
        raise InputError(
            f"The times in {kinds[False]} have no zone, while those in {kinds[True]} have one. "
            "Give the first one's `timezone`."
        )
    return True in kinds


def _sound_rows(
    files: list[DeviceFile], names: list[str], utc_offset: pd.Timedelta, notes: list[str]
) -> pd.DataFrame:
    """Rows to learn from: dated, in order, each once, and without bad readings or placeholders."""
    table = stacked(files, names)
    stated_units(files, names, {})
    if undated := times_of(table).isna().sum():
        notes.append(f"Rows left out because their time cannot be read: {undated:,}.")
    for name, values in table.items():
        if count := sum(file.marked_bad[name] for file in files):
            notes.append(f"Readings of {name} left out because they are marked as bad: {count:,}.")
        found = placeholders(values)
        if found.any():
            markers = ", ".join(f"{value:g}" for value in values[found].unique())
            notes.append(f"{markers} in {name} is taken as missing: {found.sum():,} in all.")
        table[name] = values.mask(found)
        if table[name].isna().all():
            raise InputError(f"The column {name!r} holds no readings. Mend it, or name another.")
    return distinct(shifted(table, utc_offset))


def _same_rate(*instruments: pd.DataFrame) -> bool:
    """Whether the sensor and the reference in one table report about as often as each other."""
    faster, slower = sorted(usual_step(rows.dropna(how="all")) for rows in instruments)
    return not faster or slower < 2 * faster or faster >= DAY
