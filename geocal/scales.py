"""Fixed colour scales: a concentration has one category and one colour, whatever the hour."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from geocal.pollutants import Pollutant

ScaleName = Literal["us", "taiwan", "europe", "india"]
Averaging = Literal["nowcast", "moving", "mean"]

# Twelve categories of this many shades fit the palette of a PNG.
SHADES = 20
MOST_CATEGORIES = 12
# The last category darkens up to this many times its start.
LAST_SPAN = 8
# After an official scale's yellow, each shade and each category is darker than the one
# before by at least this much. [CIE L*]
SHADE_DARKENING = 0.5
EDGE_DARKENING = 4
GAMMA = 2.2
LUMINANCE = (0.2126, 0.7152, 0.0722)

# The US EPA's ColorVision Assist colours, which darken from first to last.
_COLOUR_VISION = ("#9EFF91", "#FFC905", "#FF8205", "#F02200", "#890997", "#640015")
_INDEXES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


@dataclass(frozen=True)
class Category:
    """A named band of concentrations, from `low` up to but not including `high`. [µg/m³]

    The first band starts at 0 and the last ends at infinity. `colour` is `#RRGGBB`.
    """

    name: str
    colour: str
    low: float
    high: float


@dataclass(frozen=True)
class Scale:
    """Categories in rising order, with shades inside each.

    Attributes
    ----------
    name : str
        The index and its year, for legends.
    categories : tuple of Category
    index_hours : int or None
        The official index averages over this many hours. None for a scale of the user's own.

    Examples
    --------
    >>> from geocal.pollutants import PM25
    >>> scale = official_scale("us", PM25)
    >>> [scale.categories[n].name for n in scale.category([9.09, 9.1])]
    ['Good', 'Moderate']
    """

    name: str
    categories: tuple[Category, ...]
    index_hours: int | None = None

    @classmethod
    def of(
        cls,
        name: str,
        names: Sequence[str],
        colours: Sequence[str],
        edges: ArrayLike,
        index_hours: int | None = None,
    ) -> "Scale":
        """A scale from the values at which the second and later categories begin."""
        limits = [0.0, *np.asarray(edges, dtype=float).tolist(), np.inf]
        return cls(name, tuple(map(Category, names, colours, limits, limits[1:])), index_hours)

    @property
    def averaging(self) -> Averaging | None:
        """How the index's current figure follows from hours; None if it is the hour itself."""
        if (self.index_hours or 1) == 1:
            return None
        own = {index["name"]: index["averaging"] for index in _INDEXES.values()}
        return own.get(self.name, "mean") if self.index_hours == 24 else "mean"

    def category(self, values: ArrayLike) -> np.ndarray:
        """Each value's position in `categories`; -1 for NaN."""
        return self.shade(values) // SHADES

    def colours(self, values: ArrayLike) -> np.ndarray:
        """Each value's shaded colour as RGBA bytes, on a new last axis. NaN is transparent."""
        return self.palette[self.shade(values)]

    def shade(self, values: ArrayLike) -> np.ndarray:
        """Each value's row in `palette`; -1, the transparent row, for NaN."""
        # Compared as the rasters store them: the float32 nearest to 35.4 is a little above it.
        stored = np.asarray(values, dtype=np.float32)
        found = np.searchsorted(self.shade_starts[1:].astype(np.float32), stored, side="right")
        return np.where(np.isnan(stored), -1, found)

    @cached_property
    def shade_starts(self) -> np.ndarray:
        """The value at which each shade begins. Those of the last category rise by equal ratios."""
        lows = [category.low for category in self.categories]
        closed = np.linspace(lows[:-1], lows[1:], SHADES, endpoint=False, axis=1)
        return np.append(closed, lows[-1] * LAST_SPAN ** (np.arange(SHADES) / SHADES))

    @cached_property
    def palette(self) -> np.ndarray:
        """RGBA bytes for every shade, then one transparent row.

        A category runs from a tint of its colour, through the colour, to some way towards the
        next. So patterns show inside it and its edges stay plain. The first only deepens, since
        most air is in it, and the last runs from its colour nearly to black.
        """
        pure = _rgb([category.colour for category in self.categories])
        grey = (pure @ [0.3, 0.59, 0.11])[:, None]
        # Colours meant for small symbols glare when they fill a screen.
        middle = pure + (grey - pure) / 5
        last = middle + (np.roll(middle, -1, axis=0) - middle) * 0.4
        # Dark colours take little white, which would make worse air look milder. And where a
        # category is darker than the one before, its tint is too: that needs no colour vision.
        fall = np.maximum(-np.diff(grey, axis=0, prepend=0), 0)
        most_lift = np.where((fall > 0) | (grey < 128), fall / 4, 255)
        lift = np.minimum((255 - grey) * (0.1 + 0.45 * (grey / 255) ** 2), most_lift)
        first = middle + (255 - middle) * lift / np.maximum(255 - grey, 1)
        first[0], middle[0], last[0] = middle[0] + (255 - middle[0]) * [[0.82], [0.47], [0.08]]
        first[-1], middle[-1], last[-1] = pure[-1] * [[1], [0.45], [0.1]]
        ramps = [
            blend(np.array(stops), np.arange(SHADES) / (SHADES // 2))
            for stops in zip(first, middle, last, strict=True)
        ]
        shades = np.concatenate(ramps).clip(0, 255)
        if self.index_hours:
            shades = _darkening(shades)
        opaque = np.insert(shades, 3, 255, axis=1)
        return np.vstack([opaque, [0, 0, 0, 0]]).astype(np.uint8)

    def for_colour_vision(self) -> "Scale":
        """The same bands in colours that people with a colour-vision deficiency can order."""
        along = np.linspace(0, len(_COLOUR_VISION) - 1, len(self.categories))
        colours = (hex_colour(rgb).upper() for rgb in blend(_rgb(_COLOUR_VISION), along))
        bands = (replace(band, colour=next(colours)) for band in self.categories)
        return replace(self, categories=tuple(bands))


def just_above(tops: ArrayLike) -> np.ndarray:
    """Where the next categories begin, when each top belongs to the category below it."""
    return np.nextafter(np.asarray(tops, dtype=np.float32), np.float32(np.inf))


def official_scale(name: ScaleName, pollutant: Pollutant) -> Scale:
    """The bands of a national index for a pollutant, in µg/m³."""
    index = _INDEXES[name]
    tops = np.array(index["tops"][pollutant.name], dtype=float)
    if name == "europe":
        edges = just_above(tops)
    elif name == "india":
        edges = tops + 0.5  # rounds to whole numbers
    else:
        # These two truncate, so a category lasts until the next one's first printed value.
        step = 0.1 if pollutant.name == "pm25" else 1
        edges = np.round((tops + step) * (pollutant.per_ppb or 1), 1)
    hours = index["hours"][pollutant.name]
    return Scale.of(index["name"], index["categories"], index["colours"], edges, hours)


def hex_colour(rgb: np.ndarray) -> str:
    """A colour as `#rrggbb`."""
    return "#" + rgb[:3].astype(np.uint8).tobytes().hex()


def _rgb(colours: Sequence[str]) -> np.ndarray:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours], dtype=float)


def blend(stops: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Colours at fractional positions among the rows of `stops`."""
    channels = [np.interp(along, np.arange(len(stops)), channel) for channel in stops.T]
    return np.column_stack(channels).round().astype(int)


def _darkening(shades: np.ndarray) -> np.ndarray:
    """The same hues, but after yellow worse air is always darker.

    Europe's last two colours are equally dark, and the US purple is lighter than its red.
    """
    linear = (shades / 255) ** GAMMA
    lightness = 116 * np.cbrt(linear @ LUMINANCE)
    # Yellow is left alone: it is as light as it can be throughout.
    yellow = 1 + lightness[SHADES:].argmax() // SHADES
    first = (yellow + 1) * SHADES
    later = np.arange(first, len(shades))
    fall = SHADE_DARKENING * later + EDGE_DARKENING * (later // SHADES)
    level = lightness[first:] + fall
    # Where the order is wrong, the cleaner shades are lightened. The darkest have no room to give.
    ordered = np.maximum.accumulate(level[::-1])[::-1] - fall
    wanted = (ordered[:, None] / 116) ** 3
    brighter = (linear[first:] * wanted / (linear[first:] @ LUMINANCE)[:, None]).clip(0, 1)
    # A colour that is already at its brightest takes white instead.
    reached = (brighter @ LUMINANCE)[:, None]
    linear[first:] = brighter + (1 - brighter) * (wanted - reached).clip(0) / (1 - reached)
    return (255 * linear ** (1 / GAMMA)).round()
