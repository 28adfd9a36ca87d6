"""Where instruments are: in a table's own columns, or in a second table."""

import numpy as np
import pandas as pd
from pyproj import CRS

from geocal.errors import InputError
from geocal.readings.cells import as_text, is_missing, numbers
from geocal.readings.descriptions import descriptions, ids_of
from geocal.readings.headers import best_named, listed, no_column, plain, recognise
from geocal.readings.vectors import to_degrees
from geocal.settings import FileOptions


def own_positions(table: pd.DataFrame, options: FileOptions) -> pd.DataFrame | None:
    """`lon` and `lat` in degrees, or None if the table has neither."""
    headers = {name: recognise(table.columns, name, options) for name in ("lon", "lat")}
    if not any(headers.values()):
        return None
    x, y = (_coordinate(table, name, header, options) for name, header in headers.items())
    if options.input_crs and not table.attrs.get("in_degrees"):
        # One flag serves all tables, and some of them may be in degrees already.
        in_metres = (abs(x) > 360).any() or (abs(y) > 360).any()
        converted = to_degrees(x, y, options.input_crs).T
        x, y = converted if in_metres or CRS(options.input_crs).is_geographic else (x, y)
    # Some grids count longitude from 0 to 360.
    lon = np.where((x > 180) & (x <= 360) & (abs(y) <= 90), x - 360, x)
    return pd.DataFrame({"lon": lon, "lat": y}, index=table.index)


def check_degrees(points: pd.DataFrame) -> None:
    """Name the mistake if most positions are not on Earth. A few strays are flagged later."""
    lon, lat = abs(points[["lon", "lat"]].dropna().to_numpy()).T
    off = (lon > 180) | (lat > 90)
    if off.sum() <= ((lon != 0) | (lat != 0)).sum() / 2:
        return
    example = ", ".join(f"{each:g}" for each in points[["lon", "lat"]].dropna()[off].iloc[0])
    if np.median(lon[off]) <= 90 and np.median(lat[off]) <= 180:
        raise InputError(
            f"longitude and latitude look swapped, as in {example}: latitudes end at 90. "
            "Swap the headers, or give --columns lon=HEADER,lat=HEADER."
        )
    raise InputError(
        f"positions such as {example} are not degrees of longitude and latitude. If they are "
        "projected, give their CRS with --input-crs, such as EPSG:3826."
    )


def places_of(table: pd.DataFrame, options: FileOptions, role: str | None) -> pd.DataFrame:
    """A list of instruments as their positions and descriptions, indexed by id and by name."""
    # The user's headers may be those of the readings.
    present = {plain(header) for header in table.columns}
    columns = {name: header for name, header in options.columns.items() if plain(header) in present}
    options = options.model_copy(update={"columns": columns})
    ids, points = ids_of(table, options), own_positions(table, options)
    if ids is None or points is None:
        raise no_column(table.columns, "id" if ids is None else "lon")
    check_degrees(points)
    places = pd.concat([points, descriptions(table, options, role)], axis="columns").assign(id=ids)
    placed = places["lon"].notna() & (ids != "")
    places = places[placed].drop_duplicates(["id", "lon", "lat"]).set_index("id")
    if places.index.has_duplicates:
        twice = places.index[places.index.duplicated()].unique()
        raise InputError(f"it gives {listed(twice)} more than one position. Keep one row for each.")
    # Some agencies' readings give only the station's name.
    for header in best_named(table.columns, "name")[:1]:
        id_by_name = pd.Series(ids.array, as_text(table[header]).array)[placed.to_numpy()]
        id_by_name = id_by_name.groupby(level=0).unique()
        lone = id_by_name[(id_by_name.map(len) == 1) & ~id_by_name.index.isin(places.index)]
        places = pd.concat([places, places.loc[[each[0] for each in lone]].set_axis(lone.index)])
    return places


def placed(readings: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
    """Fill in what the readings do not say about their instruments."""
    known = places.reindex(readings["id"]).set_axis(readings.index)
    own = [name for name in known if name in readings]
    filled = {name: readings[name].where(readings[name].notna(), known[name]) for name in own}
    return readings.assign(**(dict(known.items()) | filled))


def _coordinate(
    table: pd.DataFrame, name: str, header: str | None, options: FileOptions
) -> np.ndarray:
    if header is None:
        raise no_column(table.columns, name)
    cells = table[header]
    found = numbers(cells, options, thousands=options.input_crs is not None)
    if found.isna().all() and not (blank := is_missing(cells, options)).all():
        raise InputError(
            f"{header!r} holds {cells[~blank].iloc[0]!r}. Write positions as plain numbers, "
            "negative in the west and south."
        )
    return found.to_numpy()
