"""From a region's inputs to a `Validation`."""

import math
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from geocal.errors import InputError, NothingToMap
from geocal.grids.layers import Layers
from geocal.mapping.folds import FOLDS
from geocal.period.exposure import LIMITS
from geocal.progress import Track, untracked
from geocal.runner.workers import check_workers, spread
from geocal.sources.inputs import Inputs
from geocal.times import within
from geocal.validation.comparison import HeldOutMethods
from geocal.validation.files import check_out, write_files
from geocal.validation.holdout import DISTANCE, LAYERS, HoldoutTask, predict_hours
from geocal.validation.methods import RAW, WITHOUT_SENSORS, methods_of
from geocal.validation.readings import read_dataset
from geocal.validation.splits import KEY, assign_folds, station_hours
from geocal.validation.verdict import verdict

# Ozone has no daily guideline. This is the WHO's for eight hours. [µg/m³]
OZONE_THRESHOLD = 100


class Validation(HeldOutMethods):
    """What `geocal.validate` finds. Concentrations and errors are in µg/m³.

    Attributes
    ----------
    verdict : list of str
        A headline, and then the evidence for it.
    scores, predictions : pandas.DataFrame
        The rows of scores.csv and predictions.csv. `overall` and `by` select from the first.

    Columns of predictions.csv
    --------------------------
    method, id, time
        A row for each method, station and hour. An id that two sources share is `SOURCE/ID`.
    observed, estimate, low, high
        The reading, the map without that station, and its 90% interval.

    Columns of scores.csv
    ---------------------
    method, period
        `period` is `hour`, or `day` for a station's mean over at least 18 hours of a local day.
    by, group
        `by` is `all`, `station`, `day`, `observed_category`, `estimated_category`,
        `station_distance`, `sensor_distance` or `threshold`.
    n, stations, observed
        How many readings and stations, and the mean reading.
    rmse, mae, bias, r2
        As `geocal.scores` gives them.
    rmse_low, rmse_high, ratio, ratio_low, ratio_high
        Where `by` is `all`: the RMSE's 95% confidence interval, and the judged method's RMSE over
        this one's. Below 1, the judged method is better.
    coverage, width
        The share of hourly readings inside the 90% interval, and its mean width.
    category_right, category_within_one
        The share of estimates in the reading's category, and at most one away.
    threshold, hits, misses, false_alarms
        How often both were above the threshold, the reading only, and the estimate only.

    Notes
    -----
    If any sensors may not be published, `raw` has no predictions and only overall scores, from
    three stations or more. In the jackknife, a run of days is one day in a record of under 20 days,
    and grows to a week in one of 70.
    """

    @property
    def verdict(self) -> list[str]:
        """A headline, and then the evidence for it, in plain words."""
        return verdict(self)

    def write(self, out: str | Path) -> Path:
        """Write the page and the two tables into the folder `out`. Returns the page's path."""
        return write_files(self, out)

    def __repr__(self) -> str:
        return f"<Validation: {self.verdict[0]}>"


def validate_inputs(
    inputs: Inputs,
    out: str | Path | None = None,
    start: pd.Timestamp | None = None,
    end: pd.Timestamp | None = None,
    *,
    folds: int = FOLDS,
    blocks: bool = False,
    threshold: float | None = None,
    from_archive: bool = False,
    workers: int = 1,
    track: Track = untracked,
) -> Validation:
    """Score a region's method and its rivals at hidden stations, from `start` up to `end`.

    Parameters
    ----------
    out : path, optional
        The folder for the page and the two tables. Without it, nothing is written.
    folds : int
        How many groups of stations are hidden in turn.
    blocks : bool
        Whether those groups are compact areas. Otherwise the stations are dealt by id.
    threshold : float, optional
        The level for hits and false alarms. By default, the WHO's daily guideline. [µg/m³]
    from_archive : bool
        Read files' readings from the region's archive too, as those of feeds always are.
    workers : int
        How many processes map the hours. The results are the same.

    Returns
    -------
    Validation
    """
    if not isinstance(folds, int) or folds < 2:
        raise InputError(f"`folds` must be a whole number from 2 up, not {folds}.")
    check_workers(workers)
    if threshold is None:
        guidelines = LIMITS["who"].get(inputs.pollutant.name)
        threshold = guidelines[0].daily if guidelines else OZONE_THRESHOLD
    if not 0 < threshold < math.inf:
        raise InputError(f"`threshold` must be above 0 {inputs.pollutant.unit}, not {threshold}.")
    if out is not None:
        check_out(out)

    methods = methods_of(inputs)
    reach_m = inputs.region.method.reach_m
    inputs = replace(inputs, method=max(methods.values(), key=lambda each: each.window_hours))
    with TemporaryDirectory(prefix="geocal-") as scratch:
        dataset, grid = read_dataset(inputs, start, end, from_archive, Path(scratch))
        if not (hours := [hour for hour in dataset.shared_hours() if within(hour, start, end)]):
            raise InputError(
                "No hour in that span has both sensors and stations. Check `start` and `end`."
            )
        own = tuple(source for source in dataset.sources if source.role == "stations")
        alone = replace(dataset, sources=own, layers=Layers())
        readings = station_hours((alone.readings(h).stations for h in hours), grid.area, reach_m)
        stations = assign_folds(readings, folds, blocks)
        targets = readings[readings["inside"]].merge(stations[[*KEY, "label", "site", "fold"]])
        task = HoldoutTask(targets, stations, dataset, grid, methods, reach_m)
        with closing(spread(predict_hours, task, workers)) as tables:
            finished = zip(track(task.hours, "Validating"), tables, strict=True)
            predicted = pd.concat(table for _, table in finished)

    names = [*methods, RAW] if inputs.region.sensors else [*methods]
    shared = targets.join(predicted[DISTANCE]).sort_values(["label", "time"])
    estimates = predicted.reindex(shared.index, columns=pd.MultiIndex.from_product([names, LAYERS]))
    rows, mapped = _common_rows(shared, estimates, dataset.timezone)
    found = Validation(
        rows,
        stations,
        mapped,
        len(targets),
        inputs.region,
        grid,
        dataset.provenance,
        float(threshold),
        blocks,
    )
    if out is not None:
        found.write(out)
    return found


def _common_rows(
    targets: pd.DataFrame, estimates: pd.DataFrame, timezone: str | None
) -> tuple[pd.DataFrame, pd.Series]:
    """A row per method for the station-hours that all mapped, and the share that each mapped."""
    if WITHOUT_SENSORS in estimates:
        # Beyond its reach kriging stands in, so that remote stations stay in the test.
        estimates[WITHOUT_SENSORS] = estimates[WITHOUT_SENSORS].fillna(estimates["kriging"])
    known = estimates.xs("estimate", axis="columns", level=1).notna()
    # A rival with no value at all is left out. The last is the raw sensors, or with none a plain
    # interpolation, and without that there is nothing to test.
    is_compared = known[known.iloc[:, 0]].any()
    compared = known.columns[is_compared]
    common = targets[known[compared].all(axis="columns")]
    if common.empty or not is_compared.iloc[-1]:
        raise NothingToMap(
            "With stations hidden, no hour could be mapped from all of the inputs. Run geocal "
            "check on them, and add any stations that are near the boundary."
        )
    shared = common[["time", "site", "station_m", "sensor_m"]].assign(
        id=common["label"],
        observed=common["value"],
        day=common["time"].dt.tz_convert(timezone or "UTC").dt.tz_localize(None).dt.floor("D"),
    )
    tables = (shared.assign(method=name).join(estimates[name]) for name in compared)
    return pd.concat(tables, ignore_index=True), known.mean()
