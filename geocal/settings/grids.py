"""The gridded inputs of a region file."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from geocal.settings.base import Settings


class GridFile(Settings):
    """A raster or a NetCDF file. A path alone stands for `files`.

    Attributes
    ----------
    files : str
        The file's path.
    variable : str or None
        The NetCDF variable, the GRIB species, or a GeoTIFF band's description. Needed only where
        the file leaves it in doubt.
    unit : str or None
        Overrules the file's, such as "km" or "ug m-3".
    attribution : str
        The credit to publish with the maps.
    """

    files: str = Field(min_length=1)
    variable: str | None = None
    unit: str | None = None
    attribution: str = ""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: Any) -> Any:
        table = {"files": given} if isinstance(given, str | Path) else given
        if isinstance(table, dict) and isinstance(table.get("files"), Path):
            return table | {"files": str(table["files"])}
        return table


class Background(GridFile):
    """The keys of `elevation`, `background` and each covariate, when given as a table.

    A path alone stands for `files`. docs/grids.md describes the files.

    Attributes
    ----------
    files : str
        The file. A background may also be a folder, or a pattern with `*` or `%Y%m%d%H`.
    stamp : {"instant", "start", "end"} or None
        What a background's times label. By default a time in a file is an instant, and one in a
        file's name is the start of an hour's mean.
    """

    stamp: Literal["instant", "start", "end"] | None = None


def _well_named(covariates: dict[str, GridFile]) -> dict[str, GridFile]:
    for name in covariates:
        if name in ("elevation", "background"):
            raise ValueError(f"{name} is a setting of its own, not a covariate's name")
        if not re.fullmatch(r"\w[\w -]{0,39}", name):
            raise ValueError(f"{name!r} cannot be a name; use up to 40 letters and digits")
    return covariates


Covariates = Annotated[dict[str, GridFile], Field(max_length=12), AfterValidator(_well_named)]
