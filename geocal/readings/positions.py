"""Where instruments are: in a table's own columns, or in a second table."""

import numpy as np
import pandas as pd
from pyproj import CRS

from geocal.errors import InputError
from geocal.readings.cells import as_text, is_missing, numbers
from geocal.readings.descriptions import find_descriptions, ids_in, read_descriptions
from geocal.readings.formats.vector import to_degrees
from geocal.readings.headers import listed, no_column, spelled
from geocal.readings.layout import Layout
from geocal.readings.vocabulary import MARK_COLUMNS
from geocal.settings import FileOptions


def find_positions(table: pd.DataFrame, layout: Layout) -> bool:
    """Add both `lon` and `lat` to `layout.columns`, or neither, and say which."""
    lon, lat = layout.find(table, "lon"), layout.find(table, "lat")
    if lon and lat:
        layout.columns |= {"lon": lon, "lat": lat}
    elif lon or lat:
        raise no_column(table, "lat" if lon else "lon")
    return bool(lon)


def positions_in(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The `lon` and `lat` that `find_positions` found, in degrees."""
    crs = layout.options.input_crs
    x, y = (_coordinate(table[layout.columns[name]], layout.options) for name in ("lon", "lat"))
    if crs and not table.attrs.get("in_degrees"):
        converted = to_degrees(x, y, crs).T
        # One flag serves all tables, and some of them may be in degrees already.
        if CRS(crs).is_geographic or (np.abs([x, y]) > 360).any():
            x, y = converted
    # Some grids count longitude from 0 to 360.
    x = np.where((x > 180) & (x <= 360) & (abs(y) <= 90), x - 360, x)
    _check_degrees(x, y)
    return pd.DataFrame({"lon": x, "lat": y}, table.index)


def _check_degrees(lon: np.ndarray, lat: np.ndarray) -> None:
    """Name the mistake if most positions are not on Earth. A few strays are flagged later."""
    is_known = abs(lon) + abs(lat) > 0
    off = is_known & ((abs(lon) > 180) | (abs(lat) > 90))
    if off.sum() <= is_known.sum() / 2:
        return
    x, y = lon[off][0], lat[off][0]
    if abs(x) <= 90 and abs(y) <= 180:
        raise InputError(
            f"longitude and latitude look swapped, as in {x:g}, {y:g}: latitudes end at 90. "
            'Swap the headers, or give `columns={"lon": HEADER, "lat": HEADER}`.'
        )
    raise InputError(
        f"positions such as {x:g}, {y:g} are not degrees of longitude and latitude. If they are "
        "projected, give their CRS with `input_crs`, such as EPSG:3826."
    )


def places_of(table: pd.DataFrame, options: FileOptions, role: str | None) -> pd.DataFrame:
    """A list of instruments as their positions and descriptions, indexed by id and by name."""
    layout = Layout(table, options, role=role)
    table = layout.with_joined(table)
    # The user's headers may be those of the readings.
    named = {
        name: header for name, header in layout.named.items() if header and spelled(table, header)
    }
    if "position_id" in named:
        named["id"] = named["position_id"]
    layout.settle("columns", named)
    layout.use("id", layout.find(table, "id"))
    if "id" not in layout.columns:
        # Where `id` names a column of the readings, this table's needs a name of its own.
        raise no_column(table, "position_id" if options.columns.get("id") else "id", alias="id")
    if not find_positions(table, layout):
        raise no_column(table, "lon")
    places = positions_in(table, layout)
    places["id"] = ids_in(table[layout.columns["id"]], options)
    find_descriptions(table, layout)
    read_descriptions(table, places, layout)

    # A hidden device may be listed without the position that its readings give.
    marks = places.columns.intersection(MARK_COLUMNS)
    places[marks] = places.groupby("id")[marks].transform("any")
    is_placed = places["lon"].notna()
    is_unplaced = ~is_placed.groupby(places["id"]).transform("any")
    is_kept = is_placed | (is_unplaced & places[marks].any(axis="columns"))
    places = places[is_kept & (places["id"] != "")]
    by_id = places.drop_duplicates(["id", "lon", "lat"]).set_index("id")
    if by_id.index.has_duplicates:
        twice = by_id.index[by_id.index.duplicated()].unique()
        raise InputError(f"it gives {listed(twice)} more than one position. Keep one row for each.")

    # Some agencies' readings give only the station's name.
    for header in layout.best(table, "name")[:1]:
        by_name = places.assign(key=as_text(table[header])).drop_duplicates(["id", "key"])
        by_name = by_name.drop_duplicates("key", keep=False).set_index("key").drop(columns="id")
        if role != "stations":
            by_name["id_is_name"] = True
        by_id = pd.concat([by_id, by_name.drop(by_id.index, errors="ignore")])
    # A column that the user named holds ids, whatever this table calls them.
    return by_id.drop(columns="id_is_name", errors="ignore") if "id" in options.columns else by_id


def placed(readings: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
    """Fill in what the readings do not say about their instruments. A mark in either counts."""
    readings = readings.copy(deep=False)
    for name, known in places.reindex(readings["id"]).set_axis(readings.index).items():
        own = readings.get(name, known)
        is_mark = name in MARK_COLUMNS
        readings[name] = own.eq(True) | known.eq(True) if is_mark else own.where(own.notna(), known)
    return with_plain_marks(readings)


def with_plain_marks(readings: pd.DataFrame) -> pd.DataFrame:
    """Make the marks True or False again, after tables with and without them were joined."""
    readings = readings.assign(**readings.filter(items=MARK_COLUMNS).eq(True))
    is_unused = "id_is_name" in readings and not readings["id_is_name"].any()
    return readings.drop(columns="id_is_name") if is_unused else readings


def _coordinate(cells: pd.Series, options: FileOptions) -> np.ndarray:
    found = numbers(cells, options, thousands=options.input_crs is not None)
    if found.isna().all():
        for cell in cells[~is_missing(cells, options)]:
            raise InputError(
                f"{cells.name!r} holds {cell!r}. Write positions as plain numbers, negative in "
                "the west and south, or give a table of them with `positions`."
            )
    return found.to_numpy()
