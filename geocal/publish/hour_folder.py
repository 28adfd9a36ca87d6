"""One hour's folder, complete or absent."""

from pathlib import Path

from geocal.publish.atomic import replacing, to_json
from geocal.publish.folder import FORMAT, OutputFolder
from geocal.publish.geotiff import write_geotiff
from geocal.publish.privacy import public
from geocal.publish.tables import sensor_table, station_table, write_csv
from geocal.result import HourResult
from geocal.settings import Region
from geocal.times import stamp


def write_hour(result: HourResult, folder: OutputFolder, region: Region) -> Path:
    """Write the region's products for one hour. Hours may be written at the same time."""
    return _write(result, folder.hour(result.start), region)


def write_provisional(result: HourResult, folder: OutputFolder, region: Region) -> Path:
    """Write the provisional map into `now/`."""
    return _write(result, folder.public / "now", region)


def _write(result: HourResult, target: Path, region: Region) -> Path:
    result, pollutant = public(result), result.pollutant
    with replacing(target) as path:
        path.mkdir()
        if "raster" in region.products:
            stem = f"{pollutant.name}_{stamp(result.start)}"
            tags = {key: result.summary[key] for key in ("start", "end", "method")}
            estimate = {f"{pollutant.label} hourly mean": result.surface}
            write_geotiff(path / f"{stem}.tif", estimate, pollutant.unit, tags)
            interval = {"90% interval, lower": result.low, "90% interval, upper": result.high}
            write_geotiff(path / f"{stem}_interval.tif", interval, pollutant.unit, tags)
        if "points" in region.products:
            write_csv(sensor_table(result), path / "sensors.csv")
            write_csv(station_table(result), path / "stations.csv")
        if "map" in region.products:
            from geocal.publish.web import write_hour_map

            write_hour_map(result, path, region)
        summary = {"format": FORMAT, "revision": 1, "simulated": region.simulated} | result.summary
        (path / "summary.json").write_text(to_json(summary), encoding="utf-8")
    return target
