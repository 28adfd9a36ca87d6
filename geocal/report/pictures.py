"""A titled picture of a period's mean, and an animation of its hours or days."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from geocal.errors import InputError
from geocal.period.maps import HourlyMaps
from geocal.period.means import daily_means
from geocal.period.totals import Totals
from geocal.publish.summary import scale_of
from geocal.report import cartography
from geocal.report.drawing import INK, literal
from geocal.report.fonts import fit_fonts, is_drawable
from geocal.storage import replacing
from geocal.times import HOUR

# Three newspaper columns. [inches]
WIDTH = 6
PRINT_DPI, SCREEN_DPI = 300, 100
LONGEST_BY_HOUR = pd.Timedelta(days=7)
HOUR_MS, DAY_MS = 200, 500
QUIET = "#55606d"
CAVEAT = "Estimated from low-cost sensors and stations; not a compliance measurement."


def write_picture(
    maps: HourlyMaps, totals: Totals, path: Path, outlines: Any, stretch: bool
) -> None:
    """A PNG of each cell's mean over the period, with what it is and whose data it shows."""
    period = maps.period
    first, last = maps.local(period.start), maps.local(period.end)
    ends = [f"{_date(time)} {time:%H:%M}" for time in (first, last)]
    if first == first.normalize() and last == last.normalize():
        ends = [_date(first), _date(last - HOUR)]
    mapped = f" of {len(period.hours):,} of the {period.expected_hours:,} hours"
    caption = f"Average{'' if totals.complete else mapped}, {' to '.join(dict.fromkeys(ends))}"
    mean = totals.available_mean[0]
    colours = cartography.stretched_colours(mean) if stretch else None
    with replacing(path) as scratch:
        _poster(maps, mean, caption, colours, outlines).savefig(
            scratch, format="png", dpi=PRINT_DPI
        )


def write_animation(
    maps: HourlyMaps, path: Path, outlines: Any, stretch: bool, min_coverage: float
) -> None:
    """A GIF on one colour scale: a frame for each hour or, beyond a week, each complete day."""
    by_hour = maps.period.end - maps.period.start <= LONGEST_BY_HOUR

    def frames() -> Iterator[tuple[np.ndarray, str]]:
        if by_hour:
            for hour in maps.track(maps.period.hours, "Animating"):
                start = maps.local(hour)
                yield maps.read(hour), f"{_date(start)}, hour from {start:%H:%M %Z}"
        else:
            for day, surface in daily_means(maps, min_coverage):
                if np.isfinite(surface.values).any():
                    yield surface.values, f"{_date(day)}, daily average"

    def drawn(values: np.ndarray, caption: str) -> Image.Image:
        axes.images[0].set_data(values)
        axes.set_title(caption, loc="left", size=10, color=QUIET)
        canvas.restore_region(background)
        figure.draw_artist(axes)
        pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        return pixels.quantize(method=Image.Quantize.FASTOCTREE)

    first = next(frames(), None)
    if first is None:
        raise InputError("No day is complete, so `animation` has no frame. Lower `min_coverage`.")
    tops = [0, *(np.fmax.reduce(values, axis=None) for values, _ in frames())] if stretch else []
    figure = _poster(
        maps, *first, cartography.concentration_colours(tops) if tops else None, outlines
    )
    figure.set_dpi(SCREEN_DPI)
    axes = figure.axes[0]
    canvas = FigureCanvasAgg(figure)
    # The headings and the key are drawn once. An animated artist is left out of that.
    axes.set_animated(True)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    images = (drawn(*frame) for frame in frames())
    with replacing(path) as scratch:
        duration = HOUR_MS if by_hour else DAY_MS
        next(images).save(
            scratch, "gif", save_all=True, append_images=images, duration=duration, loop=0
        )


def font_notes(maps: HourlyMaps) -> list[str]:
    """What must be said of words that the pictures leave out."""
    left_out = [text for text in (maps.summary["region"], *maps.credits) if not is_drawable(text)]
    note = (
        f"The pictures leave out “{'”, “'.join(left_out)}”, for which this machine has no font. "
        "Install one, such as Noto Sans CJK, or add the words when you publish."
    )
    return [note] if left_out else []


def _poster(
    maps: HourlyMaps, values: np.ndarray, caption: str, stretched: Any, outlines: Any
) -> Figure:
    """A title, a map, its key and the credits, from top to bottom."""
    summary = maps.summary
    scale = scale_of(summary)
    surface = maps.surface(values)
    frame = cartography.MapFrame(maps.crs, summary["bounds"], surface, outlines)
    place = frame.whereabouts(summary["region"] if is_drawable(summary["region"]) else "")
    title = f"{maps.pollutant.label} {place}{' (simulated)' if summary['simulated'] else ''}"
    credits = "; ".join([*filter(is_drawable, maps.credits), "towns from GeoNames"])
    figure = Figure(
        figsize=(WIDTH, frame.height(WIDTH) + 1),
        layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.2),
    )
    left: dict[str, Any] = {"x": 0.033, "ha": "left"}
    figure.suptitle(literal(textwrap.fill(title, 42)), size=15, weight="bold", color=INK, **left)
    small_print = f"{CAVEAT}\n{textwrap.fill(f'Data: {credits}', 100)}"
    figure.supxlabel(literal(small_print), size=7, color=QUIET, **left)
    axes = figure.add_subplot()
    axes.set_title(caption, loc="left", size=10, color=QUIET)
    key = "colours are not health categories" if stretched else literal(scale.name)
    colours = stretched or cartography.HealthColours(scale)
    frame.draw_surface(axes, surface, colours, f"µg/m³; {key}")
    fit_fonts(figure)
    return figure


def _date(day: Any) -> str:
    return f"{day.day} {day:%B %Y}"
