"""Gridded inputs, and their values at instruments and cells."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from affine import Affine

from geocal.area import transformer
from geocal.neighbours import KDTree, nearest, tree_of

# Any other name is a covariate's.
ELEVATION, BACKGROUND = "elevation", "background"
# This share of a region lies below its floor, from which heights are measured.
FLOOR_SHARE = 0.05
PLAUSIBLE_HEIGHT_M = (-500, 6500)
# A background or a covariate counts as at most this many standard deviations from its mean.
MOST_DEVIATIONS = 4
# Off its edge, or in a hole, it fades to its mean over about this many pixels.
FADING_PIXELS = 3


@dataclass(frozen=True, eq=False)
class Layer:
    """The part of a raster that is around a region, in the raster's own CRS. Holes are NaN.

    Attributes
    ----------
    zero : float
        What has been subtracted from the values.
    fades : bool
        Whether the nearest value, which fills a hole, fades to zero with distance.
    """

    values: np.ndarray
    transform: Affine
    crs: str
    zero: float = 0
    fades: bool = False

    @cached_property
    def digest(self) -> str:
        place = repr((self.values.shape, self.transform[:6], self.crs))
        return hashlib.sha256(place.encode() + self.values.tobytes()).hexdigest()[:16]

    def sample(self, xy: np.ndarray, crs: str, fill: bool = True) -> np.ndarray:
        """Bilinear values. A place in a hole, or off the edge, has a value only with `fill`."""
        from scipy.ndimage import map_coordinates

        to_layer = transformer(crs, self.crs)
        x, y = to_layer.transform(*xy.T)
        if to_layer.target_crs.is_geographic:  # type: ignore[union-attr]
            middle = (self.transform * (self.values.shape[1] / 2, 0))[0]
            x = (x - middle + 180) % 360 + middle - 180
        column, row = np.nan_to_num(~self.transform * (x, y), nan=-9, posinf=-9, neginf=-9) - 0.5
        total, weight = (
            map_coordinates(each, [row, column], float, order=1, mode="grid-constant")
            for each in self._weighted
        )
        found = total / np.where(weight > 0, weight, np.nan)
        holes = np.isnan(found)
        if fill and holes.any():
            tree, values = self._known
            pixels, index = nearest(tree, np.column_stack([row, column])[holes])
            found[holes] = values[index[:, 0]]
            if self.fades:
                found[holes] *= np.exp(-((np.maximum(pixels[:, 0] - 1, 0) / FADING_PIXELS) ** 2))
        return found

    def cell_means(self, xy: np.ndarray, crs: str, cell_m: float) -> np.ndarray:
        """The mean of each cell's four quarters."""
        steps = cell_m / 4 * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
        return np.mean([self.sample(xy + step, crs) for step in steps], axis=0)

    def standardised(self, name: str, places: np.ndarray, crs: str) -> Self:
        """As methods take it, relative to some `places` that stand for the region.

        Elevation is in metres above the region's floor. Any other layer is in standard deviations
        from its mean, with its long tail drawn in. Adding to a background, or multiplying it,
        changes nothing.
        """
        found = self.sample(places, crs, fill=False)
        found = found[np.isfinite(found)] if np.isfinite(found).any() else self.sample(places, crs)
        floor = float(np.quantile(found, FLOOR_SHARE))
        if name == ELEVATION:
            return replace(self, values=self.values - floor, zero=floor)
        if name == BACKGROUND:
            zero, usual = floor, 2 * np.mean(abs(found - floor))
        else:
            sizes = abs(self.values[abs(self.values) > 0])
            zero, usual = 0, np.median(sizes) if len(sizes) else 1
        values, found = (np.arcsinh((each - zero) / (usual or 1)) for each in (self.values, found))
        deviations = (values - found.mean()) / (found.std() + 1e-4)
        return replace(self, values=deviations.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS), fades=True)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _weighted(self) -> tuple[np.ndarray, np.ndarray]:
        """The values with zero in the holes, and which pixels are known."""
        return np.nan_to_num(self.values), np.isfinite(self.values)

    @cached_property
    def _known(self) -> tuple[KDTree, np.ndarray]:
        """The pixels that border a hole or the edge, since only they can be the nearest."""
        known = np.pad(np.isfinite(self.values), 1)
        inner = known[:-2, 1:-1] & known[2:, 1:-1] & known[1:-1, :-2] & known[1:-1, 2:]
        border = known[1:-1, 1:-1] & ~inner
        return tree_of(np.argwhere(border)), self.values[border]


def layer_values(
    layers: Mapping[str, Layer | None],
    xy: np.ndarray,
    crs: str,
    cell_m: float = 0,
    own_heights: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Each layer's value at some positions, or its mean over cells. One that is None gives zeros.

    An instrument's own height is preferred, unless it is zero, which forms fill in unasked.
    """
    found = {}
    for name, layer in layers.items():
        values = np.zeros(len(xy))
        if layer and len(xy):
            values = layer.cell_means(xy, crs, cell_m) if cell_m else layer.sample(xy, crs)
        if layer and name == ELEVATION and own_heights is not None:
            lowest, highest = PLAUSIBLE_HEIGHT_M
            stated = (own_heights > lowest) & (own_heights < highest) & (own_heights != 0)
            values = np.where(stated, own_heights - layer.zero, values)
        found[name] = np.maximum(values, 0) if name == ELEVATION else values
    return found
