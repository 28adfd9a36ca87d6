"""Writing one hour's folder, which is complete or absent."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from geocal.mapping.grid import Grid
from geocal.mapping.result import HourResult
from geocal.mapping.surface import write_geotiff
from geocal.publish import style
from geocal.publish.folder import OutputFolder
from geocal.publish.names import hour_files
from geocal.publish.ownership import remove_hour, replacing_hour
from geocal.publish.policy import Policy
from geocal.publish.privacy import PublicHour, apply_policy, redact, with_exact_positions
from geocal.publish.reports import outdate_reports
from geocal.publish.stac import collection_of, write_item
from geocal.publish.stored import checksum, is_intact, summary_if_any
from geocal.publish.summary import (
    StoredSummary,
    fingerprint_of,
    provenance,
    scale_of,
    stored_summary,
)
from geocal.publish.tables import hour_tables
from geocal.settings import Region
from geocal.spreadsheet import write_csv
from geocal.storage import to_json

if TYPE_CHECKING:
    from geocal.publish.web.frame import Frame


@dataclass(frozen=True)
class Writer:
    """Writes hours into an `opened` folder. Workers may write different hours at the same time."""

    folder: OutputFolder
    region: Region
    grid: Grid
    policy: Policy

    def current(self, hour: pd.Timestamp, inputs: str, provisional: bool) -> StoredSummary | None:
        """The summary of an hour that is whole, and was made from these inputs and settings."""
        target = self._target(hour, provisional)
        summary = summary_if_any(target)
        same = summary and summary.get("fingerprint") == fingerprint_of(inputs, self.region)
        return summary if summary and same and is_intact(target, summary.get("files", {})) else None

    def write(self, result: HourResult) -> Path:
        """Write the region's products for an hour; a provisional one goes into `now/`."""
        provisional = result.summary["provisional"]
        previous = summary_if_any(self._target(result.start, provisional))
        summary = stored_summary(result, self.region, previous["revision"] + 1 if previous else 1)
        result = replace(result, summary=summary, sources=self.policy.restrict(result.sources))
        products = set(self.region.products) - ({"catalog"} if provisional else set())
        return self.store(result, products)

    def store(
        self, result: HourResult, products: Collection[str], unchanged: Collection[Path] = ()
    ) -> Path:
        """Replace an hour's folder with some products, and with files that stay `unchanged`.

        The result has a `StoredSummary`. Where the public files leave something out, the private
        folder gets the full summary and tables.
        """
        start = result.start
        provisional = result.summary["provisional"]
        full = apply_policy(result, self.policy)
        shown = redact(full)
        if not provisional:
            self.folder.mark_changed(start)
            outdate_reports(self.folder, start)
            if any(shown.summary["privacy"].values()) or "name" in full.sensors:
                _write_private(full, self.folder.private_hour(start), "points" in products)
            else:
                remove_hour(self.folder.private_hour(start))
        target = self._target(start, provisional)
        with replacing_hour(target) as path:
            for file in unchanged:
                shutil.copy2(file, path)
            self._write_products(shown, path, products)
            files = sorted(filter(Path.is_file, path.rglob("*")), key=Path.as_posix)
            checksums = {file.relative_to(path).as_posix(): checksum(file) for file in files}
            summary = {**shown.summary, "files": checksums}
            (path / "summary.json").write_bytes(to_json(summary).encode())
        return target

    def _write_products(self, shown: PublicHour, path: Path, products: Collection[str]) -> None:
        summary = cast(StoredSummary, shown.summary)
        unit = shown.pollutant.unit
        tags = provenance(summary)
        scale = scale_of(summary)
        names = hour_files(shown.pollutant.name, shown.start)
        files = {key: path / name for key, name in names.items()}
        if "raster" in products:
            estimate = {f"{shown.pollutant.label} hourly mean": shown.surface}
            write_geotiff(files["estimate"], estimate, unit, tags)
            interval = {"90% interval, lower": shown.low, "90% interval, upper": shown.high}
            write_geotiff(files["interval"], interval, unit, tags)
            if set(self.region.products) != {"raster"}:
                style.write_style(files["style"], scale, unit)
                style.write_interval_style(files["interval_style"], scale, unit)
        if "coefficients" in products:
            intercept = shown.interpolate("intercept")
            write_geotiff(files["intercept"], {"Calibration intercept": intercept}, unit, tags)
            style.write_ramp_style(files["intercept_style"], intercept.values, unit)
            slope = shown.interpolate("slope")
            write_geotiff(files["slope"], {"Calibration slope": slope}, "1", tags)
            style.write_ramp_style(files["slope_style"], slope.values, "")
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
            style.write_category_style(files["categories_style"], scale, unit)
        if "map" in products:
            from geocal.publish.web import write_hour_map

            write_hour_map(shown, path, self.region, self._frame)
        if "catalog" in products:
            write_item(path, summary, self.region.licence, collection_of(self.folder.public))

    @cached_property
    def _frame(self) -> "Frame":
        from geocal.publish.web.frame import Frame

        return Frame.of(self.grid.area.boundary, self.grid.surface(np.array(np.nan)))

    def _target(self, hour: pd.Timestamp, provisional: bool) -> Path:
        return self.folder.public / "now" if provisional else self.folder.hour(hour)


def _write_private(full: HourResult, target: Path, with_tables: bool) -> None:
    with replacing_hour(target) as path:
        if with_tables:
            for name, table in hour_tables(with_exact_positions(full)).items():
                write_csv(table, path / f"{name}.csv")
        (path / "summary.json").write_bytes(to_json(full.summary).encode())
