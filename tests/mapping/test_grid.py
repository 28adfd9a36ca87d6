import geopandas
import numpy as np
import pytest
import shapely

from geocal import Area, Grid, InputError, read_boundary
from geocal.simulation import TAIWAN_OUTLINE


def test_every_cell_that_touches_the_boundary_is_mapped():
    boundary = read_boundary(TAIWAN_OUTLINE)
    grid = Grid(Area.within(boundary), 2000)
    outline = geopandas.GeoSeries([boundary], crs=4326).to_crs(grid.area.crs)[0]
    row, column = np.indices(grid.inside.shape)
    west, north = grid.transform.c + 2000 * column, grid.transform.f - 2000 * row
    cells = shapely.box(west, north - 2000, west + 2000, north)
    shapely.prepare(outline)
    assert grid.inside[shapely.intersects(outline, cells)].all()
    assert shapely.dwithin(outline, cells[grid.inside], 200).all()
    assert shapely.box(west.min(), north.min() - 2000, west.max() + 2000, north.max()).covers(
        outline
    )
    assert (grid.transform.c % 2000, grid.transform.f % 2000, grid.transform.e) == (0, 0, -2000)


def test_two_metres_for_two_kilometres_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"[\d,]{14} cells.*2 km is 2000"):
        Grid(Area.within(read_boundary(TAIWAN_OUTLINE)), 2)
