"""The categories of the colour scale as GeoJSON polygons."""

from collections import defaultdict
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import shapely
from rasterio.features import shapes

from geocal.mapping.surface import Surface
from geocal.publish.summary import StoredSummary, provenance, scale_of

# Degrees bend a cell's straight edge. At this length the bend stays under about 10 m.
LONGEST_EDGE_M = 10_000


def write_category_polygons(path: Path, surface: Surface, summary: StoredSummary) -> None:
    """Write one feature for each category of the colour scale that the surface reaches."""
    scale = scale_of(summary)
    levels = scale.category(surface.values).astype(np.int16)
    parts = defaultdict(list)
    for outline, level in shapes(levels, levels >= 0, transform=surface.transform):
        parts[int(level)].append(shapely.geometry.shape(outline))
    found = sorted(parts)
    bands = [scale.categories[level] for level in found]
    areas = [shapely.MultiPolygon(parts[level]).segmentize(LONGEST_EDGE_M) for level in found]
    cell_km2 = surface.transform.a**2 / 1e6
    features = pd.DataFrame(
        {
            "level": [level + 1 for level in found],
            "category": [band.name for band in bands],
            "colour": [band.colour for band in bands],
            "low": np.round([band.low for band in bands], 2),
            "high": np.round([band.high if band.high < np.inf else np.nan for band in bands], 2),
            "area_km2": np.round([(levels == level).sum() * cell_km2 for level in found], 4),
        }
    ).assign(unit=summary["unit"], scale=scale.name, **provenance(summary))
    memory = BytesIO()
    pyogrio.raw.write(
        memory,
        shapely.to_wkb(np.array(areas, dtype=object)),
        [features[column].to_numpy() for column in features],
        list(features),
        layer="categories",
        driver="GeoJSON",
        geometry_type="MultiPolygon",
        crs=surface.crs,
        # GDAL then reprojects to WGS 84, winds the rings and cuts at the antimeridian.
        layer_options={"RFC7946": "YES", "COORDINATE_PRECISION": "6"},
    )
    path.write_bytes(memory.getvalue())
