"""The flags that several commands take, each declared once, and the rules for all flags."""

import inspect
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option
from typer.core import TyperOption

from geocal.errors import InputError

Command = Callable[..., None]
Text = str | None


def valued(placeholder: str, explanation: str, *names: str) -> Any:
    """An option that takes a value."""
    return Option(*names, metavar=placeholder, help=explanation)


_FILES = "a file, folder, pattern or saved reply. May be repeated."

RegionFile = Annotated[
    Path | None, Argument(metavar="REGION.toml", help="Settings, which the flags override.")
]
Folder = Annotated[Path, Argument(metavar="DIR", help="The output folder of geocal run.")]
Private = Annotated[
    Text, valued("DIR", "The private folder, if it is not DIR.private beside the maps.")
]
Sensors = Annotated[list[str] | None, valued("FILE", f"Low-cost sensors: {_FILES}")]
Stations = Annotated[list[str] | None, valued("FILE", f"Regulatory stations: {_FILES}")]
Boundary = Annotated[Text, valued("FILE|W,S,E,N", "The region's outline, or a box in degrees.")]
Pollutant = Annotated[
    Text, valued("NAME", "pm25 (default), pm10, no2 or o3. run and check take several, as A,B.")
]
Hour = Annotated[Text, valued("T", "Only the hour that starts at this ISO 8601 time.")]
Start = Annotated[Text, valued("T", "The first hour, or local date, to use.")]
End = Annotated[Text, valued("T", "The first hour, or local date, not to use.")]
Timezone = Annotated[
    Text, valued("ZONE", "The zone of hours and days, and of times with no offset.")
]
FromArchive = Annotated[
    bool, Option("--from-archive", help="Read the archive, not the files or feeds.")
]
Workers = Annotated[int, Option(metavar="N", min=1, max=256, help="Map in this many processes.")]
Districts = Annotated[Path | None, valued("FILE", "Means for each polygon of a vector file.")]
NameColumn = Annotated[Text, valued("COLUMN", "The column that names the districts.")]
Layer = Annotated[Text, valued("NAME", "The districts' layer, in a file with several.")]
Population = Annotated[
    Text, valued("FILE|COLUMN", "Where people live: a raster, or the districts' column.")
]
PopulationUnit = Annotated[
    Text,
    valued(
        "count|density",
        "People, or people per km². Needed if the source does not say.",
    ),
]


@dataclass(frozen=True, kw_only=True)
class RegionFlags:
    """The flags that override a region file, in `run` and in `validate`."""

    sensors: Sensors = None
    stations: Stations = None
    boundary: Boundary = None
    elevation: Annotated[Text, valued("FILE", "A raster of heights in metres.")] = None
    background: Annotated[
        Text, valued("FILE", "A model or satellite field: a raster, NetCDF, or a pattern.")
    ] = None
    covariate: Annotated[
        list[str] | None,
        valued("NAME=FILE", "A raster of roads, people or land use. May be repeated."),
    ] = None
    method: Annotated[Text, valued("NAME", "auto (default), paper or kriging.")] = None
    pollutant: Pollutant = None
    timezone: Timezone = None
    resolution: Annotated[float | None, valued("METRES", "A cell's side. [default: 2000]")] = None
    crs: Annotated[Text, valued("CRS", "A projected CRS, such as EPSG:3826.", "--crs")] = None
    private: Private = None
    publish_sensors: Annotated[
        bool | None,
        Option(help="Whether single sensors are public. A folder remembers a restriction."),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The flags as Python takes them."""
        covariates = named_values(self.covariate, "--covariate", "roads=roads.tif")
        keywords = vars(self) | {"private": self.private or None, "covariates": covariates or None}
        del keywords["covariate"]
        return keywords


def named_values(given: list[str] | None, flag: str, example: str) -> dict[str, str]:
    """The pairs of a flag that is repeated with NAME=VALUE."""
    named: dict[str, str] = {}
    for text in given or []:
        name, _, value = (part.strip() for part in text.partition("="))
        if not (name and value):
            raise InputError(f"{flag} {text!r} is not NAME=VALUE, as in {example}.")
        if name in named:
            raise InputError(f"{flag} names {name} twice, so one has no effect. Give it once.")
        named[name] = value
    return named


def with_flags(
    argument: str,
    collect: Callable[..., Any],
    flags: Mapping[str, inspect.Parameter] | None = None,
) -> Callable[[Command], Command]:
    """Replace a command's `argument` by a group of flags. It then receives `collect(**flags)`.

    By default the flags are the parameters of `collect`. One that the command declares itself
    reaches both.
    """
    group = flags or inspect.signature(collect).parameters

    def decorate(command: Command) -> Command:
        own = dict(inspect.signature(command).parameters)
        del own[argument]
        parameters = [*own.values(), *(group[name] for name in group if name not in own)]

        @wraps(command)
        def expanded(**given: Any) -> None:
            collected = collect(**{name: given[name] for name in group})
            command(**{name: given[name] for name in own}, **{argument: collected})

        expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return expanded

    return decorate


def settle_repeats(command: Any, context: Any, words: list[str]) -> list[str]:
    """A command's words, such that the parser, which keeps a flag's last value, drops none.

    The values of a flag that takes a list as A,B are joined. Any other may have only one.
    """
    gathering = copy(command)
    gathering.params = list(map(copy, command.params))
    single = [f for f in gathering.params if isinstance(f, TyperOption) and not f.multiple]
    for flag in single:
        flag.multiple = True
    # Other faults are left to the real parse, which words them.
    lenient = Context(gathering, context, resilient_parsing=True)
    given, _, _ = gathering.make_parser(lenient).parse_args(list(words))
    joined = []
    for flag in single:
        values = dict.fromkeys(given.get(flag.name, []))
        if len(values) < 2:
            continue
        if "A,B" not in f"{flag.metavar} {flag.help}":
            raise InputError(f"{flag.opts[0]} is repeated with different values. It takes one.")
        joined += [flag.opts[0], ",".join(values)]
    end = words.index("--") if "--" in words else len(words)
    return [*words[:end], *joined, *words[end:]]
