"""An hour's `summary.json`: how it is made, and what other files take from it."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NotRequired, cast

import numpy as np
import shapely
from rasterio.transform import array_bounds

from geocal.area import transformer
from geocal.mapping.grid import Grid
from geocal.mapping.result import HourResult
from geocal.mapping.summary import Summary
from geocal.pollutants import POLLUTANTS
from geocal.scales import Category, Scale
from geocal.settings import Region
from geocal.storage import FORMAT, sha256

SIGNIFICANT_DIGITS = 6


class StoredSummary(Summary):
    """As stored: with enough about the region that readers need no region file."""

    format: int
    revision: int
    region: str
    timezone: str
    fingerprint: str
    bounds: list[float]
    scale: dict[str, Any]
    credits: NotRequired[list[str]]
    files: NotRequired[dict[str, str]]


def stored_summary(result: HourResult, region: Region, revision: int) -> StoredSummary:
    """A result's summary, with what a region and the folder add to it."""
    region = region_of(result.summary, region)
    scale = asdict(region.scale)
    scale["categories"][-1]["high"] = None
    summary = {
        "format": FORMAT,
        "revision": revision,
        "region": region.name,
        "timezone": region.timezone or "UTC",
        **_tidy(result.summary),
        "simulated": region.simulated,
        "fingerprint": fingerprint_of(result.digest, region),
        **({"credits": region.credits} if region.credits else {}),
        "bounds": list(array_bounds(*result.surface.values.shape, result.surface.transform)),
        "scale": scale,
    }
    return cast(StoredSummary, summary)


def region_of(summary: Mapping[str, Any], region: Region) -> Region:
    """A region as it applies to one hour, whose summary supplies what the region leaves unsaid."""
    # A summary says UTC for a region that has no time zone.
    zone = summary.get("timezone")
    known = {
        "pollutant": summary["pollutant"],
        # Either may say so, and neither can take the label off.
        "simulated": region.simulated or summary["simulated"],
        "name": region.name or summary.get("region", ""),
        "timezone": region.timezone or (None if zone == "UTC" else zone),
    }
    return region.model_copy(update=known)


def fingerprint_of(inputs: str, region: Region) -> str:
    """Names all that an hour's files depend on, given the digest of what its map does."""
    looks = region.model_dump_json(include={"name", "timezone", "simulated", "map", "licence"})
    described = f"{inputs} {looks} {region.credits} {sorted(set(region.products))}"
    return sha256(described)[:32]


def is_on(summary: StoredSummary, grid: Grid) -> bool:
    """Whether a stored hour has a grid's cells."""
    bounds = list(array_bounds(*grid.inside.shape, grid.transform))
    same = summary["crs"] == grid.area.crs and summary["bounds"] == bounds
    return same and math.isclose(summary["resolution_m"], grid.resolution_m, rel_tol=1e-5)


def scale_of(summary: StoredSummary) -> Scale:
    """The colour scale that a stored hour was published in."""
    stored = summary["scale"]
    bands = (Category(**band | {"high": band["high"] or math.inf}) for band in stored["categories"])
    return Scale(stored["name"], tuple(bands), stored["index_hours"])


def title(summary: StoredSummary) -> str:
    """What is mapped, and where."""
    place = f" in {summary['region']}" if summary["region"] else ""
    caveat = " (simulated)" if summary["simulated"] else ""
    return f"{POLLUTANTS[summary['pollutant']].label}{place}{caveat}"


def footprint(summary: StoredSummary) -> tuple[shapely.Geometry, tuple[float, ...]]:
    """The rasters' box in degrees, and its edges. Across the antimeridian, west > east."""
    left, bottom, right, top = summary["bounds"]
    edges = transformer(summary["crs"], "EPSG:4326").transform_bounds(left, bottom, right, top)
    west, south, east, north = box = tuple(round(edge, 5) for edge in edges)
    halves = [shapely.box(west, south, 180, north), shapely.box(-180, south, east, north)]
    return shapely.box(*box) if west <= east else shapely.MultiPolygon(halves), box


def credits_in(summary: Mapping[str, Any]) -> dict[str, str | None]:
    """The credits of the sources, the outline and the gridded inputs, each with its link."""
    sources = summary.get("sources", [])
    linked = {each["attribution"]: each.get("url") for each in sources if each.get("attribution")}
    return linked | dict.fromkeys(summary.get("credits", []))


def attributions(summary: StoredSummary) -> list[str]:
    return list(credits_in(summary))


def provenance(summary: StoredSummary) -> dict[str, str]:
    """The metadata that travels inside a raster or vector file, wherever it is copied."""
    keys = ("start", "end", "region", "pollutant", "method", "model")
    tags = {key: str(summary.get(key)) for key in keys if summary.get(key)}
    tags |= {key: "true" for key in ("provisional", "simulated") if summary.get(key)}
    credit = "; ".join(attributions(summary))
    return tags | ({"attribution": credit} if credit else {})


def _tidy(summary: Summary) -> dict[str, Any]:
    """Plain JSON values, without the digits that are only floating-point noise. NaN is None."""
    return json.loads(
        json.dumps(summary, default=np.generic.item),
        parse_float=lambda text: float(f"{float(text):.{SIGNIFICANT_DIGITS}g}"),
        parse_constant=lambda _: None,
    )
