"""A co-location campaign: what the sensors and the reference read at the same times."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from geocal.colocation.estimators.alphasense import FACTORS, Cell
from geocal.colocation.roles import PARTICLES, find_roles
from geocal.colocation.rows import (
    NO_TIME,
    devices_of,
    in_time_order,
    indexed,
    shifted,
    times_of,
    usual_step,
)
from geocal.errors import InputError
from geocal.pollutants import conversion
from geocal.readings.lexicon import POLLUTANT_PATTERNS, UNITS, pollutant_in, unit_in

FEWEST_ROWS = 20
# Options that were given, each with the reason why it had no effect on some file, or with None.
Effects = frozenset[tuple[str, str | None]]


@dataclass(frozen=True, eq=False)
class Campaign:
    """A co-location's readings, in order of time. Make one with `from_table` or `read_campaign`.

    Incomplete rows stay, because the default model uses each row's recent past.

    Attributes
    ----------
    columns : DataFrame
        The sensor's inputs, then the reference, indexed by `device` and `time`. Times are on the
        campaign's clock, and have no zone.
    pollutant, unit : str or None
        Those of the reference, if they are known.
    roles : dict
        The input that plays each role, as {"temperature": "T_01"}.
    cells : dict
        Alphasense constants, by gas.
    utc_offset : Timedelta
        How far that clock is ahead of UTC. It is 0 if the times had no zone.
    layout : dict
        What was said about the files that it came from: `time`, `id`, `missing` and `units`.
    notes : tuple of str
        What was done to the data on the way here.
    files : tuple of str
        The names of the sensors' files.
    disputed : tuple of Timestamp
        Times left out because the instruments disagreed wildly, when either could be at fault.
    effects : Effects
        Whether the options that it was read with could apply.

    Roles
    -----
    signal
        The sensor to calibrate. By default the input for the reference's pollutant, or else the
        first that is not weather.
    no2, o3, no, co, so2, pm25, pm10
        A sensor, or a cell's working electrode.
    no2_aux, o3_aux, no_aux, co_aux, so2_aux
        The auxiliary electrode. The cell's signal is then the difference of the two.
    temperature, rh, absolute_humidity, dew_point, pressure, wind_speed, wind_direction
        The weather.
    reference_o3
        O₃ from a reference instrument.

    Notes
    -----
    `fit` and `compare` leave out these faults, before any averaging:

    - A stuck reference or signal: one value for six hours and six readings. It stays if the value
      also repeats in short runs, as at a floor, and the instruments still agree.
    - An error code: the reference's highest or lowest value, seen three times or more and over 3
      interquartile ranges beyond a quartile, while the sensor shows under a tenth of the excess.
    - Any such value over 10 ranges out. The sensor may have missed a true event, so one in the
      held-out period rules out a pass.

    Placeholders such as -200 are missing, unless true readings lie near them. A constant column is
    refused. Days and hours follow the sensors' clock, at its offset in the middle of the campaign.
    Times that state an offset are judged in UTC, unless a `timezone` is given.
    """

    columns: pd.DataFrame
    pollutant: str | None
    unit: str | None
    roles: dict[str, str]
    cells: dict[str, Cell] = field(default_factory=dict)
    utc_offset: pd.Timedelta = NO_TIME
    layout: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    disputed: tuple[pd.Timestamp, ...] = ()
    effects: Effects = frozenset()

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        *,
        time: str,
        reference: str,
        inputs: Sequence[str],
        id: str | None = None,
        pollutant: str | None = None,
        unit: str | None = None,
        roles: Mapping[str, str] | None = None,
        cells: Mapping[str, Sequence[float]] | None = None,
    ) -> Self:
        """Take the named columns of a table of times and numbers.

        Parameters
        ----------
        table : DataFrame
            Its rows may be in any order. Days and hours are those of the times' own zone.
        time, reference, inputs, id
            The names of the times, the true concentration, the sensor's columns and the devices.
        pollutant, unit : str, optional
            Such as "no2" and "ppb". By default they are read from the name of the reference.
        roles : dict, optional
            Corrects what is read from the names of the inputs, as {"temperature": "T_01"}.
        cells : dict, optional
            For "no2" or "o3", the five constants of an Alphasense cell's sheet: the working and
            auxiliary total zeros and electronic zeros in mV, then mV/ppb.

        Returns
        -------
        Campaign

        Examples
        --------
        >>> from geocal.colocation import simulate_colocation
        >>> table = simulate_colocation(days=2)
        >>> names = {"time": "time", "reference": "no2_ppb", "inputs": ["no2_mv", "rh"]}
        >>> campaign = Campaign.from_table(table, **names)
        >>> campaign.pollutant, campaign.unit, len(campaign.complete)
        ('no2', 'ppb', 48)
        """
        inputs = list(dict.fromkeys(inputs))
        if not inputs or reference in inputs:
            raise InputError(f"`inputs` must name the sensor's columns, and not {reference!r}.")
        rows = indexed(table, [*inputs, reference], time, id)
        pollutant, unit = _quantity(reference, inputs, pollutant, unit)
        utc_offset = usual_offset(table[time], table[time].dt.tz)
        return cls(
            in_time_order(shifted(rows, utc_offset)),
            pollutant,
            unit,
            find_roles(inputs, pollutant, roles or {}),
            {gas: _cell(gas, constants) for gas, constants in (cells or {}).items()},
            utc_offset,
        )

    @property
    def inputs(self) -> pd.DataFrame:
        """The sensor's columns, each in its own unit."""
        return self.columns.iloc[:, :-1]

    @property
    def reference(self) -> pd.Series:
        """The true concentration, in `unit`."""
        return self.columns.iloc[:, -1]

    @cached_property
    def times(self) -> pd.DatetimeIndex:
        return times_of(self.columns)

    @cached_property
    def devices(self) -> pd.Index:
        """The id of each row's device."""
        return devices_of(self.columns)

    @cached_property
    def complete(self) -> np.ndarray:
        """The positions of the rows that have every input and the reference."""
        return np.flatnonzero(self.columns.notna().all(axis=1))

    @cached_property
    def step(self) -> pd.Timedelta:
        """The usual time between rows."""
        return usual_step(self.columns.dropna())

    @cached_property
    def ids(self) -> list[str]:
        """The devices that have a complete row."""
        return sorted(self.devices[self.complete].unique())

    @cached_property
    def side_by_side(self) -> bool:
        """Whether several devices stand at one reference, rather than each at its own."""
        at_once = self.reference.iloc[self.complete].groupby(level="time")
        shared = at_once.size() > 1
        same = at_once.nunique()[shared] == 1
        return len(self.ids) > 1 and shared.mean() > 0.5 and same.mean() > 0.9

    @property
    def account(self) -> list[str]:
        """How many rows can be used, and what was done to them."""
        counts = f"{len(self.complete):,} of {len(self.columns):,}"
        return [f"{counts} rows have the reference and every input.", *self.notes]

    @property
    def origin(self) -> str:
        """The names of its files, in a few words."""
        if len(self.files) > 4:
            return f"{self.files[0]} and {len(self.files) - 1} other files"
        return ", ".join(self.files)

    def take(self, rows: np.ndarray) -> Self:
        """The campaign with only these rows, given as a mask or as rising positions."""
        return replace(self, columns=self.columns.iloc[rows])

    def noting(self, *notes: str) -> Self:
        """The campaign with these further notes, each said once."""
        return replace(self, notes=tuple(dict.fromkeys(self.notes + notes)))

    def check(self) -> None:
        """Refuse a campaign that no model could learn from, naming the cause."""
        columns = self.columns
        needed = max(FEWEST_ROWS, 3 * columns.shape[1])
        if len(self.complete) < needed:
            counts = ", ".join(f"{name} has {count:,}" for name, count in columns.count().items())
            raise InputError(
                f"Too few rows: {len(self.complete)} have the reference and every input, and at "
                f"least {needed} are needed. Of {len(columns):,} rows, {counts}. "
                + " ".join(
                    [*self.notes, "Give a longer co-location, or leave out the inputs with gaps."]
                )
            )
        for name, values in columns.dropna().items():
            if values.nunique() == 1:
                remedy = "Leave it out of `inputs`" if name in self.inputs else "Check `reference`"
                raise InputError(
                    f"{name!r} is constant: it is {values.iloc[0]:g} in every row, so nothing can "
                    f"be learnt from it. {remedy}."
                )
        times = self.times[self.complete].nunique()
        if times < FEWEST_ROWS:
            raise InputError(
                f"Too few times: the rows share {times}, and at "
                f"least {FEWEST_ROWS} are needed. Check `time`, or give a longer co-location."
            )


def refuse_idle_options(effects: Effects) -> None:
    """Refuse the options that had no effect on any of the files that they were given for."""
    idle = [
        f"{option} has no effect: {why}."
        for option, why in effects
        if (option, None) not in effects
    ]
    if idle:
        raise InputError(" ".join(sorted(idle)))


def usual_offset(times: pd.Series, zone: Any) -> pd.Timedelta:
    """How far a zone is ahead of UTC, mostly. One offset keeps every day 24 h long."""
    if zone is None or times.isna().all():
        return NO_TIME
    return pd.Timedelta(times.median().tz_convert(zone).utcoffset())


def _quantity(
    reference: str, inputs: Sequence[str], pollutant: str | None, unit: str | None
) -> tuple[str | None, str | None]:
    """The pollutant and its unit. A gas's unit is never assumed."""
    among_inputs = {pollutant_in(name) for name in inputs} - {None}
    if pollutant is None:
        only = among_inputs.pop() if len(among_inputs) == 1 else None
        pollutant = pollutant_in(reference) or only
    elif (pollutant := pollutant.lower().replace(".", "")) not in POLLUTANT_PATTERNS:
        raise InputError(
            f"`pollutant` {pollutant!r} is not one of {', '.join(POLLUTANT_PATTERNS)}."
        )
    if unit is not None and unit_in(unit) is None:
        raise InputError(f"`unit` {unit!r} is not one of {', '.join(UNITS)}.")
    unit = unit_in(unit or reference)
    if pollutant in PARTICLES:
        if unit and not conversion(pollutant, unit, "µg/m³"):
            raise InputError(f"Particles are not measured in {unit}. Check `pollutant` and `unit`.")
        unit = unit or "µg/m³"
    return pollutant, unit


def _cell(gas: str, constants: Sequence[float]) -> Cell:
    with suppress(TypeError, ValueError):
        cell = Cell(*map(float, constants))
        if gas in FACTORS and np.isfinite(cell).all() and cell.sensitivity:
            return cell
    raise InputError(
        f"`cells` {gas}: give no2 or o3, with five numbers: {', '.join(Cell._fields)}. "
        "The last cannot be 0."
    )
