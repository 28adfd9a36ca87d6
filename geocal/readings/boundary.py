"""A region's outline, from a file or a geometry."""

from pathlib import Path
from typing import Any

import shapely

from geocal.errors import InputError


def read_boundary(boundary: Any) -> shapely.Geometry:
    """One valid outline in longitude and latitude, from a file, GeoDataFrame or geometry."""
    if isinstance(boundary, shapely.Geometry):
        return shapely.make_valid(boundary)
    if isinstance(boundary, str | Path):
        import geopandas

        if not Path(boundary).exists():
            raise InputError(f"The boundary {boundary} does not exist. Check the path.")
        boundary = geopandas.read_file(boundary)
    return boundary.to_crs(4326).make_valid().union_all()
