"""A titled picture of the period's mean, and an animation of its hours or days."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from PIL import GifImagePlugin, Image

from geocal.aggregate import cartography
from geocal.aggregate.cartography import CONCENTRATIONS, INK
from geocal.aggregate.maps import HourlyMaps
from geocal.aggregate.means import daily_means
from geocal.aggregate.totals import MIN_COVERAGE
from geocal.errors import InputError
from geocal.htmlreport import literal
from geocal.htmlreport.fonts import fit_fonts, is_drawable
from geocal.publish.summary import title
from geocal.storage import replacing
from geocal.times import HOUR

# Three newspaper columns. [inches]
WIDTH = 6
PRINT_DPI, SCREEN_DPI = 300, 100
LONGEST_BY_HOUR = pd.Timedelta(days=7)
FRAME_MS = {"hour": 200, "day": 500}
QUIET = "#55606d"


def write_picture(
    maps: HourlyMaps, mean: np.ndarray, path: Path, outlines: Any = None, complete: bool = True
) -> None:
    """A PNG of each cell's `mean` over the period, with what it is and whose data it shows."""
    period = maps.period
    first, last = maps.local(period.start), maps.local(period.end)
    if first == first.normalize() and last == last.normalize():
        ends = dict.fromkeys(_date(time) for time in (first, last - HOUR))
    else:
        ends = dict.fromkeys(f"{_date(time)} {time:%H:%M}" for time in (first, last))
    hours = "" if complete else f" of {len(period.hours):,} of the {period.expected_hours:,} hours"
    poster = _Poster(maps, mean, cartography.mean_colours(mean), outlines, PRINT_DPI)
    with replacing(path) as scratch:
        picture = poster.draw(mean, f"Average{hours}, {' to '.join(ends)}")
        picture.save(scratch, "png", dpi=(PRINT_DPI, PRINT_DPI))


def write_animation(
    maps: HourlyMaps, path: Path, outlines: Any = None, min_coverage: float = MIN_COVERAGE
) -> None:
    """A GIF on one colour scale: a frame for each hour or, beyond a week, each complete day."""
    step = "hour" if maps.period.end - maps.period.start <= LONGEST_BY_HOUR else "day"

    def frames() -> Iterator[tuple[np.ndarray, str]]:
        if step == "hour":
            for hour in maps.track(maps.period.hours, "Animating"):
                start = maps.local(hour)
                yield maps.read(hour), f"{_date(start)}, hour from {start:%H:%M} ({maps.timezone})"
            return
        for day, surface in daily_means(maps, min_coverage):
            if np.isfinite(surface.values).any():
                yield surface.values, f"{_date(day)}, daily average"

    # The maps are read twice, so that no more than one frame is ever in memory.
    tops, mapped = [], np.full(maps.shape, np.nan)
    for values, _ in frames():
        tops.append(cartography.value_range(values)[1])
        mapped = np.fmax(mapped, values)
    if not tops:
        raise InputError("No day is complete, so `animation` has no frame. Lower `min_coverage`.")
    top = max(float(np.percentile(tops, 98)), cartography.LOWEST_TOP)
    colours = ScalarMappable(Normalize(0, top), CONCENTRATIONS)
    poster, palette = _Poster(maps, mapped, colours, outlines, SCREEN_DPI), _palette()
    with replacing(path) as scratch, scratch.open("wb") as file:
        for values, caption in frames():
            frame = poster.draw(values, caption).quantize(palette=palette, dither=Image.Dither.NONE)
            if not file.tell():
                file.writelines(GifImagePlugin.getheader(frame, info={"loop": 0})[0])
            file.writelines(GifImagePlugin.getdata(frame, duration=FRAME_MS[step]))
        file.write(b";")


def undrawable(maps: HourlyMaps) -> list[str]:
    """The name and credits that pictures leave out, since this machine has no font for them."""
    return [text for text in (maps.summary["region"], *maps.credits) if not is_drawable(text)]


class _Poster:
    """A title, a map, its key and the credits, from top to bottom."""

    def __init__(
        self, maps: HourlyMaps, values: np.ndarray, colours: Any, outlines: Any, dpi: int
    ) -> None:
        left_out, summary = undrawable(maps), maps.summary.copy()
        if summary["region"] in left_out:
            summary["region"] = ""
        heading = textwrap.wrap(title(summary), 42)
        small_print = [
            "Estimated from low-cost sensors and stations; not a compliance measurement."
        ]
        if credits := [credit for credit in maps.credits if credit not in left_out]:
            small_print += textwrap.wrap(f"Data: {'; '.join(credits)}", 100)
        # From here on, lengths are in inches.
        side, above, below = 0.25, 0.55 + 0.3 * len(heading), 0.85 + 0.14 * len(small_print)
        across = WIDTH - 2 * side
        tall = float(np.clip(across * maps.shape[0] / maps.shape[1] + 0.3, 2, 6.5))
        height = above + tall + below
        figure = Figure(figsize=(WIDTH, height), dpi=dpi, facecolor="none")
        inches = np.array([WIDTH, height] * 2)

        def write(up: float, lines: list[str], **style: Any) -> Any:
            text = literal("\n".join(lines))
            return figure.text(side, up, text, transform=figure.dpi_scale_trans, **style)

        write(height - 0.2, heading, size=15, weight="bold", va="top", color=INK)
        self._caption = write(below + tall + 0.15, [], size=10, color=QUIET)
        axes = figure.add_axes(tuple([side, below, across, tall] / inches))
        self._cells = cartography.draw_cells(
            axes, maps.surface(values), values, cmap=colours.cmap, norm=colours.norm
        )
        south, north = axes.get_ylim()
        axes.set_ylim(south - (north - south) * 0.3 / tall, north)
        axes.set_axis_off()
        if outlines is not None:
            cartography.draw_outlines(axes, outlines)
        cartography.draw_scale_bar(axes, maps.crs)
        if cartography.draw_towns(axes, maps.surface(values)):
            small_print[0] += " Towns: GeoNames."
        write(0.15, small_print, size=7, color=QUIET)
        key = figure.add_axes(tuple([1.25, below - 0.25, WIDTH - 2.5, 0.13] / inches))
        extend = cartography.overflow(values, colours)
        bar = figure.colorbar(colours, key, orientation="horizontal", extend=extend)
        bar.set_label(f"{maps.pollutant.label} ({maps.pollutant.unit})", size=8.5, labelpad=2)
        key.tick_params(labelsize=8.5)
        key.spines[:].set_visible(False)
        fit_fonts(figure)
        # What no frame changes is drawn once, on a clear sheet that is laid over each.
        self._canvas = FigureCanvasAgg(figure)
        self._cells.set_visible(False)
        self._canvas.draw()
        self._sheet = self._pixels().copy()
        self._cells.set_visible(True)

    def draw(self, values: np.ndarray, caption: str) -> Image.Image:
        self._cells.set_data(values)
        self._caption.set_text(caption)
        np.asarray(self._canvas.buffer_rgba())[:] = 255
        for artist in self._cells, self._caption:
            artist.draw(self._canvas.get_renderer())
        return Image.alpha_composite(self._pixels(), self._sheet).convert("RGB")

    def _pixels(self) -> Image.Image:
        return Image.fromarray(np.asarray(self._canvas.buffer_rgba()))


def _palette() -> Image.Image:
    """A GIF's 256 colours: the map's, and greys for the text."""
    shades = CONCENTRATIONS(np.linspace(0, 1, 224), bytes=True)[:, :3]
    greys = np.linspace((255, 255, 255), (0, 0, 0), 32).astype(np.uint8)
    image = Image.new("P", (1, 1))
    image.putpalette(np.vstack([greys, shades]).tobytes())
    return image


def _date(day: Any) -> str:
    return f"{day.day} {day:%B %Y}"
