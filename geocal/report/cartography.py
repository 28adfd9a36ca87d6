"""What every drawn map has: its cells or dots, their colours and key, towns and a scale bar."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, offset_copy
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from pyproj import Proj
from rasterio.plot import plotting_extent

from geocal.mapping.surface import Surface
from geocal.neighbours import positions
from geocal.period.places import towns_on
from geocal.report.drawing import HALF, INK, LAND, THIRD, panels, shortened, value_range
from geocal.scales import Scale

CONCENTRATIONS = ListedColormap(colormaps["inferno_r"](np.linspace(0.04, 0.92, 256)))
# No health scale has these, and none of them is black.
CONTRASTS = ListedColormap(colormaps["BuPu"](np.linspace(0.08, 0.85, 256)))
# The colours stretch to the values, but clean air must not come out black. [µg/m³]
LOWEST_TOP = 15
# The largest town is named in each square, of which this many span the map's longer side.
TOWN_SQUARES = 4
MOST_TOWNS = 10


def colours_between(low: float, high: float, colours: Any = CONCENTRATIONS) -> ScalarMappable:
    return ScalarMappable(Normalize(low, high), colours)


def concentration_colours(*columns: Any) -> ScalarMappable:
    """One colour scale for panels that are compared."""
    low, high = value_range(*columns)
    # From zero, a smog that covers everything would be one dark blot.
    return colours_between(low if low > max(high / 3, LOWEST_TOP) else 0, max(high, LOWEST_TOP))


def stretched_colours(values: Any) -> ScalarMappable:
    """Colours that span a map of means, but do not make much of a fifth's difference or less."""
    low, high = value_range(values)
    spare = max(high / 5 - (high - low), 0) / 2
    return colours_between(max(low - spare, 0), high + spare, CONTRASTS)


class HealthColours(ScalarMappable):
    """The colours of the public map's scale."""

    def __init__(self, scale: Scale) -> None:
        edges = [*scale.shade_starts, np.finfo(np.float32).max]
        shades = ListedColormap(scale.colours(scale.shade_starts) / 255)
        super().__init__(BoundaryNorm(edges, shades.N), shades)
        self.scale = scale


class _Label(Text):
    """A name on a map, which is left out if it would print over an earlier one."""

    box: Bbox | None = None

    def draw(self, renderer: Any) -> None:
        assert self.axes
        # In the order of drawing.
        texts = sorted(self.axes.texts, key=Text.get_zorder)
        taken = [text.box for text in texts[: texts.index(self)] if isinstance(text, _Label)]
        box = self.get_window_extent(renderer).padded(renderer.points_to_pixels(1))
        self.box = None if box.count_overlaps([each for each in taken if each]) else box
        if self.box:
            super().draw(renderer)


def draw_labels(
    axes: Axes, names: Iterable[Any], xy: np.ndarray, above: bool = False, **style: Any
) -> None:
    """Names on positions, or just above. The first, and the lowest in `zorder`, are kept."""
    halo = [withStroke(linewidth=2, foreground="white")]
    style = {"size": 7.5, "ha": "center", "va": "center", "color": INK, "zorder": 5, **style}
    style["transform"] = offset_copy(
        axes.transData, axes.figure.figure, y=9 * above, units="points"
    )
    for name, (x, y) in zip(names, xy, strict=True):
        label = _Label(x, y, shortened(str(name)), path_effects=halo, parse_math=False, **style)
        axes.add_artist(label).set_clip_on(False)


def draw_shapes(axes: Axes, shapes: Any, fills: Any = "none", width: float = 0.4) -> None:
    """Polygons in the map's CRS."""
    paths = []
    for shape in shapely.orient_polygons(shapes):
        # Twice, since a collection may hold a multipolygon.
        rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(shape)))
        paths.append(Path.make_compound_path(*(Path(ring.coords, closed=True) for ring in rings)))
    # A dark line on a light one shows on any colour.
    for fill, colour, wide in (fills, "#ffffff99", width + 0.8), ("none", INK, width):
        drawn = PathCollection(paths, facecolors=fill, edgecolors=colour, lw=wide, in_layout=False)
        axes.add_collection(drawn, autolim=False)


class Layer(NamedTuple):
    """What one map shows, and the label of its key. By default the colours span the values."""

    values: Any
    label: str
    colours: ScalarMappable | None = None


@dataclass(frozen=True, eq=False)
class MapFrame:
    """The part of the world that some maps show.

    Attributes
    ----------
    bounds : sequence of float
        West, south, east and north, in `crs`.
    land : Surface or None
        Has a value wherever the region is.
    outlines : array of shapely.Geometry
        Drawn on every map.
    """

    crs: str
    bounds: Sequence[float]
    land: Surface | None = None
    outlines: Any = None

    @cached_property
    def towns(self) -> pd.DataFrame:
        """The towns by which readers find their way, largest first."""
        towns = towns_on(self.crs, self.bounds)
        if self.land:
            towns = towns[np.isfinite(self.land.sample(towns["lon"], towns["lat"]))]
        side = max(self._size) / TOWN_SQUARES
        return towns[~(towns[["x", "y"]] // side).duplicated()].head(MOST_TOWNS)

    def whereabouts(self, region: str) -> str:
        """For a title: the region's name or, if it has none, its largest towns or its middle."""
        if region:
            return f"in {region}"
        if len(self.towns):
            people = self.towns["population"]
            names = self.towns["name"][people >= people.max() / 4].head(3)
            return f"around {', '.join(names)}"
        return "around latitude {1:.2f}, longitude {0:.2f}".format(*self._middle)

    def height(self, width: float = HALF) -> float:
        """The height of a panel that fits the map's shape, with its title and key. [inches]"""
        across, up = self._size
        return float(np.clip(1.3 + width * up / across, 2.8, 1.2 * width + 0.5))

    def plot(
        self,
        layers: dict[str, Layer],
        summary: Mapping[str, Any],
        places: pd.DataFrame | None = None,
    ) -> tuple[Figure, list[Axes]]:
        """A map under each title. The values are those of `places`, or else of `land`'s cells."""
        width, across = (THIRD, 3) if len(layers) == 3 else (HALF, 2)
        heights = [self.height(width)] * math.ceil(len(layers) / across)
        figure, made = panels([*layers], summary, heights, width)
        for axes, (values, label, colours) in zip(made, layers.values(), strict=True):
            colours = colours or colours_between(*value_range(values), "viridis")
            if places is not None:
                self.draw_points(axes, places, values, colours, label)
            elif self.land:
                self.draw_surface(axes, replace(self.land, values=values), colours, label)
        return figure, made

    def draw_surface(self, axes: Axes, surface: Surface, colours: Any, label: str) -> None:
        _draw_cells(axes, surface, colours)
        self.finish(axes, surface.values, colours, label)

    def draw_points(
        self, axes: Axes, table: pd.DataFrame, values: pd.Series, colours: Any, label: str
    ) -> None:
        """Dots at the table's `x` and `y`, or squares where its rows are `pooled`."""
        if self.land:
            grey = colours_between(0, 1, ListedColormap([LAND]))
            _draw_cells(axes, self.land, grey)
        area = np.clip(9000 / max(len(table), 1), 5, 42)
        style = {"cmap": colours.cmap, "norm": colours.norm, "lw": 0.4 * (area > 20), "zorder": 3}
        pooled = pd.Series(table.get("pooled", False), table.index, bool)
        for marker, rows, size in ("s", pooled, 36), ("o", ~pooled, area):
            x, y = positions(table[rows]).T
            axes.scatter(x, y, size, values[rows], marker=marker, edgecolors=INK, **style)
        self.finish(axes, values, colours, label)

    def finish(self, axes: Axes, values: Any, colours: Any, label: str) -> None:
        """Add the outlines, the towns, the scale bar and the key."""
        west, south, east, north = self.bounds
        margin = max(self._size) / 40
        # With room below for the scale bar.
        axes.set(xlim=(west - margin, east + margin), ylim=(south - 3 * margin, north + margin))
        axes.set(aspect="equal", frame_on=False, xticks=[], yticks=[])
        if self.outlines is not None:
            draw_shapes(axes, shapely.simplify(self.outlines, margin / 40))
        draw_labels(axes, self.towns["name"], positions(self.towns), style="italic", zorder=6)
        _draw_key(axes, values, colours, label)
        # A CRS such as web Mercator stretches its metres.
        metres_per_km = 1000 * Proj(self.crs).get_factors(*self._middle).parallel_scale
        km = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, (east - west) / metres_per_km)[1]
        style = {"pad": 0, "frameon": False, "label_top": True, "fontproperties": {"size": 8}}
        axes.add_artist(
            AnchoredSizeBar(axes.transData, km * metres_per_km, f"{km:g} km", "lower left", **style)
        )

    @property
    def _size(self) -> np.ndarray:
        return np.subtract(self.bounds[2:], self.bounds[:2])

    @property
    def _middle(self) -> tuple[float, float]:
        """Longitude and latitude."""
        x, y = self.bounds[:2] + self._size / 2
        return Proj(self.crs)(x, y, inverse=True)


def _draw_cells(axes: Axes, surface: Surface, colours: Any) -> None:
    extent = plotting_extent(surface.values, surface.transform)
    axes.imshow(surface.values, colours.cmap, colours.norm, extent=extent, origin="upper")


def _draw_key(axes: Axes, values: Any, colours: Any, label: str) -> None:
    below = np.any(values < colours.norm.vmin)
    above = np.any(values > colours.norm.vmax)
    extend = ["neither", "min", "max", "both"][below + 2 * above]
    style: dict[str, Any] = {"location": "bottom", "shrink": 0.92, "aspect": 36, "pad": 0.02}
    bar = axes.figure.colorbar(colours, ax=axes, extend=extend, **style)
    bar.set_label(label, size=9)
    bar.ax.tick_params(labelsize=8.5)
    bar.outline.set_visible(False)
    if isinstance(colours, HealthColours):
        bands = colours.scale.categories
        names = [f"{band.low:.4g}\n{textwrap.fill(band.name, 13)}" for band in bands]
        bar.set_ticks([band.low for band in bands], labels=names, ha="left", size=6.5)
        bar.minorticks_off()
