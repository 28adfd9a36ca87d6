import numpy as np
import pandas as pd
import pytest

from geocal.aggregate import HourlyMaps
from tests.publish.made import made_hour, publish, small_grid

SOURCES = [{"name": "a", "attribution": "© LASS"}]


@pytest.fixture(scope="session")
def truth():
    """Three days in Taipei, by hour: one whole, one with 18 hours and one with 17."""
    starts = pd.date_range("2025-01-15", periods=72, freq="h", tz="Asia/Taipei").tz_convert("UTC")
    starts = starts.delete([26, 27, 30, 35, 40, 41, *range(50, 57)])
    grid = small_grid()
    cube = np.random.default_rng(1).gamma(3, 8, (len(starts), *grid.inside.shape))
    cube[:, ~grid.inside] = np.nan
    cube[:7, 4, 4] = cube[:6, 4, 5] = cube[:, 1, 1] = np.nan
    return dict(zip(starts, cube.astype(np.float32), strict=True))


@pytest.fixture(scope="session")
def folder(truth, tmp_path_factory):
    results = (made_hour(start, values, sources=SOURCES) for start, values in truth.items())
    return publish(tmp_path_factory.mktemp("days") / "maps", results, timezone="Asia/Taipei")


@pytest.fixture(scope="session")
def maps(folder):
    return HourlyMaps(folder.public)
