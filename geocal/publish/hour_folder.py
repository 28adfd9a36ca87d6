"""One hour's folder, complete or absent."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from geocal.publish.atomic import remove, replacing, to_json
from geocal.publish.folder import OutputFolder
from geocal.publish.geotiff import write_geotiff
from geocal.publish.names import hour_files
from geocal.publish.privacy import public
from geocal.publish.site import check_folder, mark_changed
from geocal.publish.stac import write_item
from geocal.publish.stored import private_hour, summary_if_any
from geocal.publish.style import write_style
from geocal.publish.summary import hour_summary, provenance, scale_of
from geocal.publish.tables import hour_tables
from geocal.result import HourResult
from geocal.settings import Region
from geocal.spreadsheet import write_csv


def write_hour(result: HourResult, folder: OutputFolder, region: Region) -> Path:
    """Write the region's products for one hour; `refresh_site` then lists it.

    Different hours may be written at the same time. Where the public tables leave something
    out, the full ones go into the private folder.
    """
    check_folder(folder, region)
    target, kept = folder.hour(result.start), private_hour(folder, result.start)
    revision = _next_revision(target)
    shown = _described(public(result), region, revision)
    mark_changed(folder, result.start)
    # A report on the earlier revision could go on showing a device that is now hidden.
    remove(folder.public / "reports" / f"{target.name}.html")
    if any(shown.summary["privacy"].values()):
        with replacing(kept) as path:
            path.mkdir()
            full = _described(result, region, revision)
            if "points" in region.products:
                for name, table in hour_tables(full).items():
                    write_csv(table, path / f"{name}.csv")
            _write_summary(full, path)
    else:
        remove(kept)
    _publish(shown, result, target, region, set(region.products))
    return target


def write_provisional(result: HourResult, folder: OutputFolder, region: Region) -> Path:
    """Write the provisional map into `now/`, which the catalogue and the aggregates never see."""
    check_folder(folder, region)
    target = folder.public / "now"
    shown = _described(public(result), region, _next_revision(target))
    _publish(shown, result, target, region, set(region.products) - {"catalog"})
    return target


def _next_revision(target: Path) -> int:
    previous = summary_if_any(target)
    return previous["revision"] + 1 if previous else 1


def _described(result: HourResult, region: Region, revision: int) -> HourResult:
    return replace(result, summary=hour_summary(result, region, revision))


def _publish(
    shown: HourResult, full: HourResult, target: Path, region: Region, products: Collection[str]
) -> None:
    """Only the coefficient rasters draw on `full`: like the estimate, they show no one sensor."""
    pollutant, summary, tags = shown.pollutant, shown.summary, provenance(shown.summary)
    with replacing(target) as path:
        path.mkdir()
        files = {key: path / name for key, name in hour_files(pollutant.name, shown.start).items()}
        if "raster" in products:
            estimate = {f"{pollutant.label} hourly mean": shown.surface}
            write_geotiff(files["estimate"], estimate, pollutant.unit, tags)
            interval = {"90% interval, lower": shown.low, "90% interval, upper": shown.high}
            write_geotiff(files["interval"], interval, pollutant.unit, tags)
            if set(region.products) != {"raster"}:
                write_style(files["style"], scale_of(summary), pollutant.unit)
        if "coefficients" in products:
            intercept = {"Calibration intercept": full.interpolate("intercept")}
            write_geotiff(files["intercept"], intercept, pollutant.unit, tags)
            slope = {"Calibration slope": full.interpolate("slope")}
            write_geotiff(files["slope"], slope, "1", tags)
        # The vector and web libraries are slow to import, so only their products pay for them.
        if "points" in products:
            from geocal.publish.vectors import write_geopackage

            tables = hour_tables(shown)
            for name, table in tables.items():
                write_csv(table, files[name])
            write_geopackage(files["points"], tables, summary)
        if "polygons" in products:
            from geocal.publish.vectors import write_category_polygons

            write_category_polygons(files["categories"], shown.surface, summary)
        if "map" in products:
            from geocal.publish.web import write_hour_map

            write_hour_map(shown, path, region)
        _write_summary(shown, path)
        if "catalog" in products:
            write_item(path, shown)


def _write_summary(result: HourResult, path: Path) -> None:
    (path / "summary.json").write_text(to_json(result.summary), encoding="utf-8")
