"""The flags for inputs that `run` and `validate` both take."""

from typing import Annotated, Any

from typer import Option

from geocal.errors import InputError

_FILES = "a file, folder, pattern or saved reply. May be repeated."

Sensors = Annotated[list[str] | None, Option(metavar="FILE", help=f"Low-cost sensors: {_FILES}")]
Stations = Annotated[
    list[str] | None, Option(metavar="FILE", help=f"Regulatory stations: {_FILES}")
]
Boundary = Annotated[
    str | None, Option(metavar="FILE", help="The region's outline, or a box as W,S,E,N.")
]
Resolution = Annotated[
    float | None, Option(metavar="METRES", help="The side of a cell. [default: 2000]")
]
Elevation = Annotated[str | None, Option(metavar="FILE", help="A raster of heights in metres.")]
Background = Annotated[
    str | None,
    Option(metavar="FILE", help="A model or satellite field: a raster, NetCDF, or a pattern."),
]
Covariates = Annotated[
    list[str] | None,
    Option(metavar="NAME=FILE", help="A raster of roads, people or land use. May be repeated."),
]


def grid_keywords(
    elevation: str | None, background: str | None, covariates: list[str] | None
) -> dict[str, Any]:
    named: dict[str, str] = {}
    for given in covariates or ():
        name, _, path = given.partition("=")
        if not path or name in named:
            raise InputError(f"--covariate {given}: give NAME=FILE, with a name of its own.")
        named[name] = path
    return {"elevation": elevation, "background": background, "covariates": named or None}
