"""The flags that describe a co-location, shared by `colocate fit` and `colocate compare`."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypedDict

from geocal.cli.console import flag_for
from geocal.cli.declaring import Keywords, joined, pairs
from geocal.cli.file_flags import FileFlags, file_flags
from geocal.cli.flags import Text
from geocal.errors import InputError

if TYPE_CHECKING:
    from geocal.colocation import Campaign

READING_FLAGS = (
    "timezone", "stamp", "date_order", "columns", "missing", "valid", "decimal", "encoding",
    "sheet", "header_row",
)  # fmt: skip

Data = Annotated[list[str], "DATA", "Tables. Those that overlap in time are devices."]
Time = Annotated[Text, "COL", "The time column, if its name does not show it."]
Id = Annotated[Text, "COL", "The column that names each row's device."]
CampaignFiles = Annotated[FileFlags, file_flags("sensor", "reference", only=READING_FLAGS)]


def _headers(texts: list[str]) -> list[str]:
    """A comma in brackets belongs to a header, as in "PM (2,5)"."""
    names = re.split(r",(?![^(]*\))", joined(texts))
    return [name.strip() for name in names if name.strip()]


def _cells(texts: list[str]) -> Keywords:
    cells = pairs("--cell", "no2=225,212,236,216,0.282", texts)
    return {gas: cells[gas].split(",") for gas in cells}


class _Columns(TypedDict):
    reference: Annotated[str, "COL", "The reference instrument's column."]
    inputs: Annotated[list[str], "A,B,C", "The sensor's columns: signals and weather.", _headers]


class CampaignFlags(_Columns, total=False):
    """The keywords of `read_campaign`."""

    time: Time
    id: Id
    reference_file: Annotated[list[str], "FILE", "The reference's own table. May be repeated."]
    reference_time: Annotated[str, "COL", "That table's time column."]
    average: Annotated[str, "PERIOD", "Such as 1h. By default the slower instrument's."]
    offset: Annotated[
        str, "PERIOD|auto", "How much later the reference is stamped. Found for its own table."
    ]
    pollutant: Annotated[str, "NAME", "pm25, pm10, no2, o3, no, co or so2, if no header says."]
    unit: Annotated[str, "UNIT", "The reference's: ug/m3, mg/m3, ppb or ppm."]
    roles: Annotated[
        Keywords,
        "ROLE=COL",
        "What an input is, such as o3=S5 or signal=S4. May be repeated.",
        partial(pairs, "--role", "temperature=T_01"),
    ]
    cells: Annotated[
        Keywords,
        "GAS=W,A,We,Ae,S",
        "An Alphasense cell's total and electronic zeros in mV and its mV/ppb, for as1-as4.",
        _cells,
    ]


class Cleaning(TypedDict, total=False):
    """Which values are left out."""

    ranges: Annotated[
        Keywords,
        "COL=LOW:HIGH",
        "Leave out values outside it. May be repeated.",
        partial(pairs, "--range", "rh=1:100"),
    ]
    sahu_ranges: Annotated[bool, "Keep 0-200 ppb, 1-50 °C, 1-100% and 1-400 mV."]
    detection_limit: Annotated[float, "VALUE", "Leave out rows whose reference is under it."]
    sigma: Annotated[float, "N", "Leave out values N standard deviations out. Airify use 3."]
    exclude: Annotated[
        list[str], "[ID=]START/END", "Leave out a malfunction, in ISO 8601 times. May be repeated."
    ]


def read_campaigns(
    sets: list[list[str]], flags: CampaignFlags, asked: Cleaning, files: FileFlags
) -> list["Campaign"]:
    """The campaign in each set of files, cleaned. A flag must apply to at least one."""
    from geocal.colocation import read_campaign
    from geocal.colocation.campaign import refuse_idle_options

    _refuse_overruled(files, "reference_file" in flags)
    options = files.options("sensor")
    campaigns = []
    for data in sets:
        campaign = read_campaign(
            data, **flags, options=options, reference_options=files.options("reference")
        )
        for period in asked.get("exclude", []):
            campaign = _excluded(campaign, period, options.timezone or "UTC")
        campaigns.append(_filtered(campaign, asked))
    refuse_idle_options(frozenset(pair for each in campaigns for pair in each.effects))
    return campaigns


def check_cells(flags: CampaignFlags, models: Collection[str]) -> None:
    """Refuse constants that none of these models reads."""
    from geocal.colocation.catalogue import ALPHASENSE

    if "cells" in flags and set(models).isdisjoint(ALPHASENSE):
        raise InputError(
            "--cell has no effect: it is for the models as1 to as4, which need each cell's two "
            "electrodes, the temperature and the reference's unit. Use one, or leave it out."
        )


def _refuse_overruled(files: FileFlags, has_reference_file: bool) -> None:
    sides = ["sensor", "reference"] if has_reference_file else ["sensor"]
    for name in READING_FLAGS:
        if f"reference_{name}" in files and not has_reference_file:
            raise InputError(
                f"{flag_for(f'reference_{name}')} has no effect without --reference-file. For a "
                f"table that holds both instruments, give {flag_for(name)}."
            )
        own = [f"{side}_{name}" for side in sides]
        if files.keys() >= {name, *own}:
            beside = " and ".join(map(flag_for, own))
            raise InputError(f"{flag_for(name)} has no effect beside {beside}. Leave it out.")


def _excluded(campaign: "Campaign", period: str, zone: str) -> "Campaign":
    from geocal.colocation.cleaning import without_period
    from geocal.times import parse_time

    id, _, span = period.rpartition("=")
    times = [parse_time(t, zone).tz_convert(None) + campaign.utc_offset for t in span.split("/")]
    if len(times) != 2 or times[0] > times[1]:
        raise InputError(f"--exclude {period} is not START/END, with the start first.")
    start, end = times
    first, last = campaign.times[[0, -1]]
    why = f"the rows run from {first} to {last}" if end < first or last < start else None
    if id and id not in campaign.devices:
        why = f"it names the device {id!r}, but there are {campaign.ids}"
    effects = campaign.effects | {(f"--exclude {period}", why)}
    return replace(without_period(campaign, start, end, id), effects=effects)


def _filtered(campaign: "Campaign", asked: Cleaning) -> "Campaign":
    from geocal.colocation import cleaning

    ranges = dict(cleaning.sahu_ranges(campaign)) if asked.get("sahu_ranges") else {}
    for name, ends in asked.get("ranges", {}).items():
        ranges[name] = _range(name, ends)
    campaign = cleaning.within(campaign, ranges)
    if "detection_limit" in asked:
        campaign = cleaning.above_detection_limit(campaign, asked["detection_limit"])
    if "sigma" not in asked:
        return campaign
    if not asked["sigma"] > 0:
        raise InputError(f"--sigma {asked['sigma']:g} must be above 0. Airify use 3.")
    return cleaning.within_sigmas(campaign, asked["sigma"])


def _range(name: str, text: str) -> tuple[float, float]:
    with suppress(ValueError):
        low, high = text.split(":")
        ends = float(low or "-inf"), float(high or "inf")
        if (low or high) and ends[0] <= ends[1]:
            return ends
    raise InputError(f"--range {name}={text} is not LOW:HIGH, as in rh=1:100.")
