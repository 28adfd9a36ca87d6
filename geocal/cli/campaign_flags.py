"""The flags that describe a co-location, shared by `colocate fit` and `colocate compare`."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from geocal.cli.file_flags import FileFlags
from geocal.cli.flags import named_values, valued, with_flags
from geocal.errors import InputError

if TYPE_CHECKING:
    from geocal.colocation import Campaign

READING_FLAGS = (
    "timezone", "stamp", "date_order", "columns", "missing", "valid", "decimal", "encoding",
    "sheet", "header_row",
)  # fmt: skip


Data = Annotated[
    list[str], Argument(metavar="DATA", help="Tables. Those that overlap in time are devices.")
]
Time = Annotated[str | None, valued("COL", "The time column, if its name does not show it.")]
Id = Annotated[str | None, valued("COL", "The column that names each row's device.", "--id")]


@dataclass(frozen=True, kw_only=True)
class CampaignFlags:
    """Each field but `files` is a flag."""

    files: FileFlags
    reference: Annotated[str, valued("COL", "The reference instrument's column.")]
    inputs: Annotated[str, valued("A,B,C", "The sensor's columns: signals and weather.")]
    time: Time = None
    id: Id = None
    reference_file: Annotated[
        list[str] | None, valued("FILE", "The reference's own table. May be repeated.")
    ] = None
    reference_time: Annotated[str | None, valued("COL", "That table's time column.")] = None
    average: Annotated[
        str | None, valued("PERIOD", "Such as 1h. By default the slower instrument's.")
    ] = None
    offset: Annotated[
        str | None,
        valued("PERIOD|auto", "How much later the reference is stamped. Found for its own table."),
    ] = None
    pollutant: Annotated[
        str | None, valued("NAME", "pm25, pm10, no2, o3, no, co or so2, if no header says.")
    ] = None
    unit: Annotated[
        str | None, valued("UNIT", "The reference's: ug/m3, mg/m3, ppb or ppm.", "--unit")
    ] = None
    role: Annotated[
        list[str] | None,
        valued("ROLE=COL", "What an input is, such as o3=S5 or signal=S4. May be repeated."),
    ] = None
    cell: Annotated[
        list[str] | None,
        valued(
            "GAS=W,A,We,Ae,S",
            "An Alphasense cell's total and electronic zeros in mV and its mV/ppb, for as1-as4.",
        ),
    ] = None
    range: Annotated[
        list[str] | None, valued("COL=LOW:HIGH", "Leave out values outside it. May be repeated.")
    ] = None
    sahu_ranges: Annotated[
        bool, Option("--sahu-ranges", help="Keep 0-200 ppb, 1-50 °C, 1-100% and 1-400 mV.")
    ] = False
    detection_limit: Annotated[
        float | None, valued("VALUE", "Leave out rows whose reference is under it.")
    ] = None
    sigma: Annotated[
        float | None, valued("N", "Leave out values N standard deviations out. Airify use 3.")
    ] = None
    exclude: Annotated[
        list[str] | None,
        valued("[ID=]START/END", "Leave out a malfunction, in ISO 8601 times. May be repeated."),
    ] = None

    def read(self, *sets: list[str]) -> list["Campaign"]:
        """The campaign in each set of files, cleaned. A flag must apply to at least one."""
        from geocal.colocation.campaign import refuse_idle_options

        self._refuse_overruled()
        campaigns = [self._filtered(self._campaign(data)) for data in sets]
        refuse_idle_options(frozenset(pair for each in campaigns for pair in each.effects))
        return campaigns

    def check_cells(self, models: Collection[str]) -> None:
        """Refuse constants that none of these models reads."""
        from geocal.colocation.catalogue import ALPHASENSE

        if self.cell and not {*models} & {*ALPHASENSE}:
            raise InputError(
                "--cell has no effect: it is for the models as1 to as4, which need each cell's two "
                "electrodes, the temperature and the reference's unit. Use one, or leave it out."
            )

    def _refuse_overruled(self) -> None:
        sides = ["sensor", "reference"] if self.reference_file else ["sensor"]
        for name in READING_FLAGS:
            flag, given = name.replace("_", "-"), self.files.given
            if f"reference_{name}" in given and not self.reference_file:
                raise InputError(
                    f"--reference-{flag} has no effect without --reference-file. For a table that "
                    f"holds both instruments, give --{flag}."
                )
            if name in given and all(f"{side}_{name}" in given for side in sides):
                own = " and ".join(f"--{side}-{flag}" for side in sides)
                raise InputError(f"--{flag} has no effect beside {own}. Leave it out.")

    def _campaign(self, data: list[str]) -> "Campaign":
        from geocal.colocation import read_campaign

        cells = named_values(self.cell, "--cell", "no2=225,212,236,216,0.282")
        return read_campaign(
            data,
            reference=self.reference,
            # A comma in brackets belongs to a header, as in "PM (2,5)".
            inputs=[n.strip() for n in re.split(r",(?![^(]*\))", self.inputs) if n.strip()],
            time=self.time,
            id=self.id,
            reference_file=self.reference_file,
            reference_time=self.reference_time,
            average=self.average,
            offset=self.offset,
            options=self.files.options("sensor"),
            reference_options=self.files.options("reference"),
            pollutant=self.pollutant,
            unit=self.unit,
            roles=named_values(self.role, "--role", "temperature=T_01"),
            cells={gas: constants.split(",") for gas, constants in cells.items()},
        )

    def _excluded(self, campaign: "Campaign", period: str) -> "Campaign":
        from geocal.colocation.cleaning import without_period
        from geocal.times import parse_time

        zone = self.files.options("sensor").timezone or "UTC"
        id, _, span = period.rpartition("=")
        times = [parse_time(end, zone).tz_convert(None) for end in span.split("/")]
        if len(times) != 2 or times[0] > times[1]:
            raise InputError(f"--exclude {period} is not START/END, with the start first.")
        start, end = (time + campaign.utc_offset for time in times)
        first, last = campaign.times[[0, -1]]
        why = f"the rows run from {first} to {last}" if end < first or last < start else None
        if id and id not in campaign.devices:
            why = f"it names the device {id!r}, but there are {campaign.ids}"
        effects = campaign.effects | {(f"--exclude {period}", why)}
        return replace(without_period(campaign, start, end, id), effects=effects)

    def _filtered(self, campaign: "Campaign") -> "Campaign":
        from geocal.colocation import cleaning

        campaign = reduce(self._excluded, self.exclude or [], campaign)
        ranges = dict(cleaning.sahu_ranges(campaign)) if self.sahu_ranges else {}
        for name, ends in named_values(self.range, "--range", "rh=1:100").items():
            ranges[name] = _range(name, ends)
        campaign = cleaning.within(campaign, ranges)
        if self.detection_limit is not None:
            campaign = cleaning.above_detection_limit(campaign, self.detection_limit)
        if self.sigma is not None and not self.sigma > 0:
            raise InputError(f"--sigma {self.sigma:g} must be above 0. Airify use 3.")
        return cleaning.within_sigmas(campaign, self.sigma) if self.sigma else campaign


with_campaign_flags = with_flags("flags", CampaignFlags)


def _range(name: str, text: str) -> tuple[float, float]:
    with suppress(ValueError):
        low, high = text.split(":")
        ends = float(low or "-inf"), float(high or "inf")
        if (low or high) and ends[0] <= ends[1]:
            return ends
    raise InputError(f"--range {name}={text} is not LOW:HIGH, as in rh=1:100.")
