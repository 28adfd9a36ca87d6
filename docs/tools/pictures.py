"""Remake the manual's pictures, from simulated data.

    python docs/tools/pictures.py

It needs what the browser tests need (see CONTRIBUTING.md), and takes about two minutes.
"""

import io
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from playwright.sync_api import Browser, Page, Route, sync_playwright
from pyproj import Transformer

import geocal
from geocal import report

DOCS = Path(__file__).resolve().parents[1]
LEAFLET = DOCS.parent / "node_modules/leaflet/dist"
COMMANDS = [
    "demo --out demo",
    "run region.toml",
    "report maps --limits who --districts districts.gpkg --population people",
    "report maps --sensors",
    "validate region.toml --start 2025-01-17 --out validation",
    "colocate compare beside.csv --reference no2_ppb --inputs no2_mv,o3_mv,temperature,rh",
]
SCHOOL = "place=24.15,120.66&name=Park%20School"
# Twenty minutes after the last hour of the demo, and of the sample.
DEMO_NOW, SAMPLE_NOW = "2025-01-16T00:20Z", "2025-01-19T16:20Z"
FIGURE = "figure:not(.table)"
LABEL = "PM2.5 (µg/m³)"


def save(name: str, png: bytes) -> None:
    """With a palette, which makes the file about a third of the size."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3)
    picture.save(DOCS / f"pictures/{name}.png", optimize=True)


def save_figure(name: str, figure: Figure, width: int = 800) -> None:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=width / figure.get_figwidth())
    save(name, png.getvalue())


def labelled(png: bytes) -> bytes:
    """For a part of a page that does not itself say that its data is simulated."""
    part = Image.open(io.BytesIO(png))
    whole = Image.new("RGB", (part.width, part.height + 28), "white")
    whole.paste(part, (0, 28))
    ImageDraw.Draw(whole).text((16, 6), "Simulated data", fill="#5b3a9b", font_size=16)
    out = io.BytesIO()
    whole.save(out, "png")
    return out.getvalue()


def answer(route: Route) -> None:
    """Leaflet comes from npm, and nothing comes from the network."""
    name = route.request.url.rpartition("/")[2]
    if name in ("leaflet.js", "leaflet.css"):
        route.fulfill(path=LEAFLET / name)
    else:
        route.abort()


def visit(browser: Browser, path: str, width: int, height: int, now: str = SAMPLE_NOW) -> Page:
    page = browser.new_page(viewport={"width": width, "height": height}, locale="en-GB")
    page.route("http*://**/*", answer)
    page.clock.install(time=pd.Timestamp(now).to_pydatetime())
    page.goto(f"{Path.cwd().as_uri()}/{path}")
    if "index.html" in path:
        page.wait_for_selector("body[aria-busy=false]")
        page.wait_for_timeout(1500)
    return page


def photograph_pages(browser: Browser) -> None:
    demo = visit(
        browser, "demo/index.html#map=7.75/23.66/120.9&place=23.9,120.6", 1000, 700, DEMO_NOW
    )
    save("map", demo.screenshot())
    for name, path, width, height in [
        ("tutorial", f"maps/index.html#{SCHOOL}&map=9.7/24.05/120.58", 940, 620),
        ("phone", f"maps/index.html#{SCHOOL}", 390, 760),
        ("embed", f"maps/index.html#{SCHOOL}&embed=1", 420, 480),
    ]:
        save(name, visit(browser, path, width, height).screenshot())
    for name, path, first in [
        ("period", "maps/reports/period.html", "h2"),
        ("sensor", "maps/reports/sensors/sensor-0241.html", "h2"),
        ("validation", "validation/validation.html", FIGURE),
        ("colocation", "colocation.html", FIGURE),
    ]:
        page = visit(browser, path, 860, 900)
        top = page.locator(first).first.bounding_box()["y"] - 8
        figure = page.locator(FIGURE).first.bounding_box()
        part = {"x": 0, "y": top, "width": 860, "height": figure["y"] + figure["height"] + 8 - top}
        save(name, labelled(page.screenshot(clip=part, full_page=True)))


def draw_cube() -> None:
    cube = geocal.open_maps("maps")
    x, y = Transformer.from_crs("EPSG:4326", cube.rio.crs, always_xy=True).transform(120.66, 24.15)
    school = cube.sel(x=x, y=y, method="nearest")
    figure = Figure((9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(2, 3))
    cube["pm25"].mean("time").plot.imshow(ax=left, cbar_kwargs={"label": LABEL})
    left.plot(x, y, "o", color="white", markeredgecolor="black")
    left.set(title="Mean of a simulated week", aspect="equal")
    left.set_axis_off()
    right.fill_between(school["time"], school["pm25_low"], school["pm25_high"], alpha=0.25)
    right.plot(school["time"], school["pm25"])
    right.set(title="At the marked place, with its 90% interval", ylim=0)
    right.xaxis.set_major_formatter(DateFormatter("%d %b"))
    save_figure("xarray", figure)


def draw_methods() -> None:
    network = geocal.simulate(sensors=600, stations=30, hours=6)
    settings = {"boundary": network.boundary, "simulated": True}
    paper, default = (
        geocal.run_hour(network.sensors, network.stations, method=method, **settings)
        for method in ("paper", "auto")
    )
    to_degrees = Transformer.from_crs(default.surface.crs, "EPSG:4326", always_xy=True)
    true = network.truth(*to_degrees.transform(*default.grid.centres.T), default.start)
    surfaces = {
        "The simulated truth": default.grid.surface(true),
        "--method paper": paper.surface,
        "The default": default.surface,
    }
    figure = Figure((8, 4.4), layout="constrained")
    axes = figure.subplots(1, 3)
    for ax, (title, surface) in zip(axes, surfaces.items(), strict=True):
        surface.plot(ax=ax, label=None, vmin=0, vmax=np.max(true), cmap="magma_r")
        ax.set(title=title, xlim=(190e3, 410e3), ylim=(2415e3, 2810e3))
        ax.set_axis_off()
    figure.colorbar(axes[0].images[0], ax=axes, label=LABEL, shrink=0.7, extend="max")
    save_figure("surfaces", figure)
    save_figure("fit", report.plot_fit(default))


def remake() -> None:
    """In a folder that holds the sample and what the commands wrote."""
    with sync_playwright() as driver:
        photograph_pages(driver.chromium.launch(executable_path=shutil.which("chromium")))
    save_figure("hour", report.plot_raw(report.load_hour("maps", "2025-01-13T00:00Z")))
    draw_cube()
    draw_methods()


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sample = Path(scratch, "sample")
        runpy.run_path(str(DOCS / "sample.py"))["write_sample"](sample)
        with chdir(sample):
            for command in COMMANDS:
                subprocess.run([sys.executable, "-m", "geocal", *shlex.split(command)], check=True)
            remake()
