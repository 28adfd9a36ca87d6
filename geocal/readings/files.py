"""Users' tables become tidy readings."""

from pathlib import Path

import pandas as pd

from geocal.errors import InputError
from geocal.pollutants import PM25, Pollutant
from geocal.readings.vocabulary import OPTIONAL_COLUMNS, REQUIRED_COLUMNS
from geocal.settings import FileOptions


def read_readings(
    source: str | Path | pd.DataFrame,
    options: FileOptions | None = None,
    pollutant: Pollutant = PM25,
) -> pd.DataFrame:
    """Tidy readings from a CSV file, a DataFrame or a GeoDataFrame."""
    options = options or FileOptions()
    origin = "The table" if isinstance(source, pd.DataFrame) else str(source)
    if isinstance(source, pd.DataFrame):
        table = source
    elif Path(source).is_file():
        table = pd.read_csv(source, dtype={"id": str})
    else:
        raise InputError(f"{origin} does not exist. Check the path.")
    if hasattr(table, "geometry"):
        points = table.geometry.to_crs(4326)
        table = pd.DataFrame(table).assign(lon=points.x, lat=points.y)
    table = table.rename(columns={pollutant.name: "value"})
    for column in REQUIRED_COLUMNS:
        if column not in table:
            name = pollutant.name if column == "value" else column
            raise InputError(f"{origin} has no column {name!r}. Add or rename one.")
    known = [c for c in (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS) if c in table and c != "source"]
    time = pd.to_datetime(table["time"], format="ISO8601")
    if time.dt.tz is None:
        if options.timezone is None:
            raise InputError(f"{origin} has times with no zone. Give --timezone.")
        time = time.dt.tz_localize(options.timezone)
    return table[known].assign(id=table["id"].astype(str), time=time.dt.tz_convert("UTC"))
