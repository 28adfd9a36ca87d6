"""Where a region is on Earth, and the flat metres that its distances are measured in."""

import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import shapely
from affine import Affine
from numpy.typing import ArrayLike
from pyproj import CRS, Proj, Transformer
from pyproj.exceptions import CRSError

from geocal.errors import InputError

EARTH_RADIUS_M = 6_371_000
# Instruments this close together belong to one network.
NETWORK_LINK_M = 200_000
# The margin mapped around the outermost instruments when there is no boundary.
NETWORK_MARGIN_M = 6_000
# A CRS that stretches distances by more than this holds the raster but does not measure.
MOST_DISTORTION = 0.02


@dataclass(frozen=True)
class Area:
    """A region's outline and the CRS of its rasters. Make one with `Area.within`.

    Attributes
    ----------
    boundary : shapely.Geometry
        The outline in longitude and latitude.
    crs : str
        The projected CRS of the rasters.

    Examples
    --------
    >>> area = Area.within(shapely.box(19.8, 49.9, 20.1, 50.2))
    >>> area.crs
    'EPSG:32634'
    >>> round(area.outline(area.crs).area / 1e6)  # km²
    717
    """

    boundary: shapely.Geometry
    crs: str

    @classmethod
    def within(cls, boundary: shapely.Geometry, crs: str | None = None) -> "Area":
        """The area inside an outline.

        Parameters
        ----------
        boundary : shapely.Geometry
            In longitude and latitude, as `read_boundary` gives it.
        crs : str, optional
            A projected CRS in metres. By default the UTM zone of a small region, or else an
            equal-area projection centred on it.

        Returns
        -------
        Area
        """
        return cls(boundary, _checked_crs(crs) if crs else fitting_crs(*_vertices(boundary)))

    @classmethod
    def around(
        cls, sensors: pd.DataFrame, stations: pd.DataFrame, crs: str | None = None
    ) -> "Area":
        """The area where the instruments are, with a margin of 6 km.

        Parameters
        ----------
        sensors, stations : pandas.DataFrame
            With `lon` and `lat` in degrees. Strays over 200 km from the network are left out.
        crs : str, optional
            As for `within`.

        Returns
        -------
        Area
        """
        lon, lat = _networked_positions(sensors, stations)
        flat = fitting_crs(lon, lat)
        hull = shapely.multipoints(project(lon, lat, flat)).convex_hull
        outline = hull.buffer(NETWORK_MARGIN_M, quad_segs=4).segmentize(20_000)
        ring = shapely.get_coordinates(outline)
        ring_lon, ring_lat = transformer(flat, "EPSG:4326").transform(*ring.T)
        boundary = shapely.Polygon(np.column_stack([np.unwrap(ring_lon, period=360), ring_lat]))
        return cls(boundary, _checked_crs(crs) if crs else flat)

    @cached_property
    def metric_crs(self) -> str:
        """The CRS of the x and y columns: that of the rasters, unless it distorts distances."""
        lon, lat = _vertices(self.boundary)
        factors = Proj(self.crs).get_factors(lon, lat)
        scales = np.array([factors.tissot_semimajor, factors.tissot_semiminor])
        return self.crs if np.all(abs(scales - 1) <= MOST_DISTORTION) else fitting_crs(lon, lat)

    def project(self, lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
        """Positions in degrees as x and y in the metres of `metric_crs`, shaped (n, 2)."""
        return project(lon, lat, self.metric_crs)

    def outline(self, crs: str) -> shapely.Geometry:
        """The boundary in another CRS."""
        # A straight edge in degrees is a curve in metres.
        curved = self.boundary.segmentize(0.05)
        to_crs = transformer("EPSG:4326", crs).transform
        projected = shapely.transform(curved, to_crs, interleaved=False)
        if not np.isfinite(projected.bounds).all():
            raise InputError(f"The region cannot be drawn in {crs}. Choose another `crs`.")
        return shapely.make_valid(projected, method="structure")

    def surroundings(self, margin_m: float) -> shapely.Geometry:
        """The area and a margin around it, in metres. It is kept, since each hour asks."""
        if margin_m not in self._surroundings:
            widened = self.outline(self.metric_crs).simplify(margin_m / 100).buffer(margin_m)
            self._surroundings[margin_m] = widened
        return self._surroundings[margin_m]

    @cached_property
    def _surroundings(self) -> dict[float, shapely.Geometry]:
        return {}

    def to_dict(self) -> dict[str, Any]:
        return {"crs": self.crs, "boundary": json.loads(shapely.to_geojson(self.boundary))}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Area":
        return cls(shapely.geometry.shape(stored["boundary"]), stored["crs"])


# Each is a constant from PROJ's database, which takes up to 25 ms to find for a national CRS.
@lru_cache(maxsize=32)
def transformer(source: str, target: str) -> Transformer:
    """A transformer that takes and gives (x, y), that is (longitude, latitude)."""
    return Transformer.from_crs(source, target, always_xy=True)


def project(lon: ArrayLike, lat: ArrayLike, crs: str) -> np.ndarray:
    """Degrees to coordinates in `crs`, shaped (n, 2)."""
    degrees = np.array([lon, lat], dtype=float)
    return np.column_stack(transformer("EPSG:4326", crs).transform(*degrees))


def is_placed(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Which positions exist on Earth. 0, 0 is what a receiver without a fix reports."""
    return (abs(lon) <= 180) & (abs(lat) <= 90) & ((lon != 0) | (lat != 0))


def fitting_crs(lon: np.ndarray, lat: np.ndarray) -> str:
    """The UTM zone of a small region; otherwise an equal-area projection centred on it.

    >>> fitting_crs(np.array([120.0, 122.0]), np.array([22.0, 25.0]))
    'EPSG:32651'
    """
    points = on_globe(np.column_stack([lon, lat]))
    x, y, z = (points.min(axis=0) + points.max(axis=0)) / 2
    centre_lon, centre_lat = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    zone = int((centre_lon + 180) // 6) % 60 + 1
    off_meridian = abs((lon - (zone * 6 - 183) + 180) % 360 - 180)
    if off_meridian.max() <= 6 and abs(lat).max() <= 80:
        return f"EPSG:{(32600 if centre_lat >= 0 else 32700) + zone}"
    return f"+proj=laea +lat_0={round(centre_lat)} +lon_0={round(centre_lon)} +datum=WGS84 +units=m"


def _checked_crs(name: str) -> str:
    try:
        crs = CRS.from_user_input(name)
    except CRSError:
        raise InputError(f"`crs` {name!r} is not a CRS. Give a code such as EPSG:3826.") from None
    if not crs.is_projected or crs.axis_info[0].unit_conversion_factor != 1:
        raise InputError(
            f"`crs` {name} measures in {crs.axis_info[0].unit_name}, but cells are in metres. "
            "Give a projected CRS in metres, or leave it out."
        )
    return crs.to_string()


def _vertices(boundary: shapely.Geometry) -> np.ndarray:
    """A few hundred points along the outline, shaped (2, n): enough to judge a projection."""
    points = shapely.get_coordinates(boundary.segmentize(1))
    return points[:: max(1, len(points) // 500)].T


def on_globe(degrees: np.ndarray) -> np.ndarray:
    """Longitudes and latitudes, shaped (n, 2), as metres from the centre of a spherical Earth."""
    lon, lat = np.radians(degrees).T
    unit = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
    return EARTH_RADIUS_M * np.column_stack(unit)


def _networked_positions(sensors: pd.DataFrame, stations: pd.DataFrame) -> np.ndarray:
    """Rounded positions of the instruments in clusters that hold both kinds, shaped (2, n)."""
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    kinds = []
    for table in sensors, stations:
        degrees = table[["lon", "lat"]].drop_duplicates().to_numpy(dtype=float)
        kinds.append(np.unique(np.round(degrees[is_placed(*degrees.T)] * 25) / 25, axis=0))
    places = np.concatenate(kinds)
    tree = KDTree(on_globe(places))
    links = tree.sparse_distance_matrix(tree, NETWORK_LINK_M, output_type="coo_matrix")
    cluster = connected_components(links, directed=False)[1]
    with_sensors, with_stations = np.split(cluster, [len(kinds[0])])
    shared = np.isin(cluster, with_sensors) & np.isin(cluster, with_stations)
    if not shared.any():
        raise InputError(
            f"The sensors and the stations share no area: none is within "
            f"{NETWORK_LINK_M // 1000} km of the other kind. Check their lon and lat columns."
        )
    return places[shared].T


def outline_of(cells: np.ndarray, transform: Affine) -> shapely.MultiPolygon:
    """The outline of those of a raster's cells that are True, in its CRS."""
    from rasterio.features import shapes

    parts = shapes(cells.astype(np.uint8), cells, transform=transform)
    return shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in parts])


def is_inside(outline: shapely.Geometry, lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
    """Which positions lie in an outline in degrees, whose longitudes may run past 180."""
    return shapely.contains_xy(outline, [lon, np.add(lon, 360)], lat).any(axis=0)
