"""The flags that several commands take, each declared once."""

from functools import partial
from pathlib import Path
from typing import Annotated, TypedDict

from typer import Option

from geocal.cli.declaring import Keywords, joined, pairs

Text = str | None
Texts = list[str] | None

RegionFile = Annotated[Path | None, "REGION.toml", "Settings, which the flags override."]
Folder = Annotated[Path, "DIR", "The output folder of geocal run."]
Private = Annotated[Text, "DIR", "The private folder, if it is not DIR.private beside the maps."]
Sensors = Annotated[
    Texts, "FILE", "Low-cost sensors: a file, folder, pattern or saved reply. May be repeated."
]
Stations = Annotated[
    Texts, "FILE", "Regulatory stations: a file, folder, pattern or saved reply. May be repeated."
]
Pollutant = Annotated[
    Text, "NAME", "pm25 (default), pm10, no2 or o3. run and check take several, as A,B.", joined
]
Timezone = Annotated[Text, "ZONE", "The zone of hours and days, and of times with no offset."]
Start = Annotated[Text, "T", "The first hour, or local date, to use."]
End = Annotated[Text, "T", "The first hour, or local date, not to use."]
FromArchive = Annotated[bool, "Read the archive, not the files or feeds."]


class Hours(TypedDict, total=False):
    """Which hours are mapped."""

    hour: Annotated[str, "T", "Only the hour that starts at this ISO 8601 time."]
    start: Start
    end: End


class Period(TypedDict, total=False):
    """Which of a folder's hours are used, and whose days they are."""

    start: Start
    end: End
    timezone: Timezone


class Geography(TypedDict, total=False):
    """Districts and people, in `aggregate` and in `report`."""

    districts: Annotated[Path, "FILE", "Means for each polygon of a vector file."]
    name_column: Annotated[str, "COLUMN", "The column that names the districts."]
    layer: Annotated[str, "NAME", "The districts' layer, in a file with several."]
    population: Annotated[
        str, "FILE|COLUMN", "Where people live: a raster, or the districts' column."
    ]
    population_unit: Annotated[
        str, "count|density", "People, or people per km². Needed if the source does not say."
    ]


class RegionFlags(TypedDict, total=False):
    """The flags that override a region file, in `run` and in `validate`."""

    sensors: Sensors
    stations: Stations
    boundary: Annotated[str, "FILE|W,S,E,N", "The region's outline, or a box in degrees."]
    elevation: Annotated[str, "FILE", "A raster of heights in metres."]
    background: Annotated[
        str, "FILE", "A model or satellite field: a raster, NetCDF, or a pattern."
    ]
    covariates: Annotated[
        Keywords,
        "NAME=FILE",
        "A raster of roads, people or land use. May be repeated.",
        partial(pairs, "--covariate", "roads=roads.tif"),
    ]
    method: Annotated[str, "NAME", "auto (default), paper or kriging."]
    pollutant: Pollutant
    timezone: Timezone
    resolution: Annotated[float, "METRES", "A cell's side. [default: 2000]"]
    crs: Annotated[str, "CRS", "A projected CRS, such as EPSG:3826."]
    private: Private
    publish_sensors: Annotated[
        bool, Option(help="Whether single sensors are public. A folder remembers a restriction.")
    ]
