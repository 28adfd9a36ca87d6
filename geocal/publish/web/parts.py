"""An hour's data, in the parts that a page loads on demand.

Each part is a script that hands its content to the page. Unlike JSON that is fetched, a script
also loads into a page that was opened from disk.
"""

import io
import zlib
from base64 import b64encode
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from geocal.area import is_placed
from geocal.flags import Flag
from geocal.mapping.instruments import numbers
from geocal.mapping.summary import Summary
from geocal.mapping.surface import Surface
from geocal.publish.summary import credits_in
from geocal.publish.web.frame import Frame
from geocal.publish.web.words import inline_json
from geocal.scales import Scale
from geocal.storage import FORMAT, sha256
from geocal.times import stamp

# Layers are cut into squares of this many cells a side, so that a chart of one place need not
# load a continent for every hour.
BLOCK = 512
# Inside an hour's folder.
PARTS_FOLDER = "map"
ENTRY = f"{PARTS_FOLDER}/entry.json"
# Stands for "no estimate" among the cells' tenths.
NO_VALUE = 0xFFFF
# Three times as fast as the default, for a tenth more bytes.
DEFLATE_LEVEL = 3
READINGS = {"sensors": ("value", "raw"), "stations": ("value", "heldout")}

Parts = tuple[dict[str, Any], dict[str, str]]


def hour_parts(
    frame: Frame,
    scale: Scale,
    surfaces: dict[str, Surface],
    instruments: dict[str, pd.DataFrame],
    facts: dict[str, Any],
) -> Parts:
    """Encode what a page shows.

    Parameters
    ----------
    surfaces : dict
        `estimate`, and any of `low`, `high`, `raw` and `stations_only`.
    instruments : dict
        The public tables of `sensors` and `stations`, if there are any.
    facts : dict
        What the panels say. An hour has a `start`, and a mean has a `period`.

    Returns
    -------
    entry : dict
        Its line in the list of hours. `version` changes whenever any part does.
    scripts : dict
        Each part's script, by name.
    """
    estimate = surfaces["estimate"].values
    mapped = np.isfinite(estimate)
    squares = product(*(range(0, size, BLOCK) for size in frame.shape))
    blocks = {
        f"{row // BLOCK}-{column // BLOCK}": np.s_[row : row + BLOCK, column : column + BLOCK]
        for row, column in squares
    }
    blocks = {name: window for name, window in blocks.items() if mapped[window].any()}
    start = facts.get("start")
    layout = {"layers": list(surfaces), "blocks": list(blocks), "grid": frame.describe()}
    tables = {
        role: _table(table, READINGS[role], start, scale) for role, table in instruments.items()
    }
    texts = {"hour": inline_json(facts | layout), "instruments": inline_json(tables)}
    for layer, surface in surfaces.items():
        values = tenths(surface.values, scale).clip(0, NO_VALUE - 1)
        cells = np.nan_to_num(values, nan=NO_VALUE).astype(np.uint16)
        texts |= {f"{layer}-{name}": _packed(cells[window]) for name, window in blocks.items()}

    version = sha256("".join(texts.values()))[:12]
    entry = {
        "stamp": start and stamp(pd.Timestamp(start)),
        "start": start,
        "version": version,
        "mean": round(float(estimate[mapped].mean()), 1) if mapped.any() else None,
    }
    scripts = {
        name: f'geocal.receive("{name}","{version}",{text});\n' for name, text in texts.items()
    }
    return entry, scripts


def list_script(entries: list[dict[str, Any]], **about: str) -> str:
    """The script that tells a page which hours there are."""
    return f"geocal.list({inline_json({'format': FORMAT, **about, 'hours': entries})});\n"


def first_tenths(starts: np.ndarray) -> np.ndarray:
    """The lowest whole number of tenths that is at or above each value."""
    nearest = np.round(starts * 10)
    return nearest + ((nearest / 10).astype(np.float32) < starts.astype(np.float32))


def tenths(values: np.ndarray, scale: Scale) -> np.ndarray:
    """Values in whole tenths, rounded but never into another category. NaN stays NaN.

    >>> from geocal.pollutants import PM25
    >>> from geocal.scales import official_scale
    >>> tenths(np.array([8.97, 9.07, 9.12]), official_scale("us", PM25))  # Good ends at 9.0
    array([90., 90., 91.])
    """
    edges = first_tenths(np.array([category.low for category in scale.categories[1:]]))
    least = np.array([-np.inf, *edges])
    most = np.array([*edges - 1, np.inf])
    category = scale.category(values)
    return np.rint(np.multiply(values, 10, dtype=float)).clip(least[category], most[category])


def hour_facts(summary: Summary) -> dict[str, Any]:
    """What the panels say about an hour."""
    held_out = summary["scores"]["held_out"]
    counts = {kind: summary["counts"][kind] for kind in ("sensors", "stations")}
    return {
        **{key: summary[key] for key in ("start", "provisional", "model", "resolution_m")},
        "used": {kind: int(flags.get(Flag.OK, 0)) for kind, flags in counts.items()},
        "rejected": int(sum(n for flag, n in counts["sensors"].items() if flag != Flag.OK)),
        "calibrated_at": summary["calibrated_at"],
        "caveats": summary.get("caveats", []),
        "snapshot": bool(summary.get("snapshots")),
        "withheld": summary.get("privacy", {}).get("withheld", 0),
        "checked": held_out["map"]["n"],
        "rmse": {name: held_out[name]["rmse"] for name in ("map", "raw_sensors", "stations_only")},
        "sources": [{"attribution": text, "url": url} for text, url in credits_in(summary).items()],
    }


def _table(table: pd.DataFrame, readings: tuple[str, ...], start: Any, scale: Scale) -> Any:
    """The instruments that have a place on the map, as `columns` and `data`."""
    shown: dict[str, Any] = {name: table[name] for name in ("id", "name", "flag") if name in table}
    shown |= {name: numbers(table, name).round(5) for name in ("lon", "lat")}
    for name in readings:
        values = tenths(numbers(table, name), scale) / 10
        shown[name] = np.where(np.isfinite(values), values, np.nan)
    if "observed_at" in table:
        since_start = pd.to_datetime(table["observed_at"], utc=True) - pd.Timestamp(start)
        shown["minute"] = since_start.dt.total_seconds() // 60
    rows = pd.DataFrame(shown).to_numpy(dtype=object, na_value=None)
    return {"columns": list(shown), "data": rows[is_placed(shown["lon"], shown["lat"])].tolist()}


def _packed(cells: np.ndarray) -> str:
    """Steps from cell to cell, low bytes before high bytes, deflated: about a byte a cell."""
    steps = cells.astype("<u2").ravel()
    steps[1:] -= cells.ravel()[:-1]
    planes = steps.view(np.uint8).reshape(-1, 2).T.tobytes()
    return f'"{b64encode(zlib.compress(planes, DEFLATE_LEVEL)).decode()}"'


def overlay_image(values: np.ndarray, frame: Frame, scale: Scale) -> str:
    """Cells in their colours, warped onto a frame, as the data URL of a PNG."""
    transparent = len(scale.palette) - 1
    shades = (scale.shade(values) % len(scale.palette)).astype(np.uint8)
    image = Image.fromarray(frame.warp(shades, transparent))
    image.putpalette(scale.palette.tobytes(), "RGBA")
    png = io.BytesIO()
    image.save(png, "PNG")
    return f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
