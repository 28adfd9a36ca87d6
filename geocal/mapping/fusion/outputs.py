"""The tables and the summary of a fitted hour."""

from dataclasses import replace

import numpy as np

from geocal.flags import Flag
from geocal.mapping.fusion.fit import FusedHour
from geocal.mapping.fusion.sensor_field import FieldValues
from geocal.mapping.instruments import OK, Instruments
from geocal.mapping.layers import BACKGROUND, ELEVATION
from geocal.mapping.method import Estimate, Fit, Request, SensorColumns, StationColumns
from geocal.mapping.summary import CalibrationSummary, Caveat, GridSummary, coefficient_spread
from geocal.mapping.window import ObservedWindow
from geocal.neighbours import nearest

# Instruments are in conflict where a station and the others differ by this much, for PM2.5. [µg/m³]
CONFLICT = 50
# With a global slope under this, the map rests mostly on the stations.
LEAST_SLOPE = 0.3
# A background maps remote places once its slope is this many standard errors above zero.
CLEAR_EVIDENCE = 4
# The terrain's effect is reported for this height above the lowlands. [m]
REPORTED_HEIGHT_M = 500


def describe(fused: FusedHour, hours: ObservedWindow, request: Request) -> Fit:
    """The map at the requested cells, with every table and figure that goes with it."""
    age = fused.calibration.age
    shown_age = age if request.provisional else 0
    given = hours[shown_age].stations
    anchors = fused.stations.flagged(hours[age].stations, age)
    stations, held_out = _station_columns(fused, given, shown_age, request.scored)
    conflicts = fused.calibration.count_conflicts(CONFLICT * fused.parameters.scale)
    sensors = _sensor_columns(fused)
    caveats: list[Caveat] = []
    if not fused.field:
        caveats.append("no_sensors")
    if not request.provisional and not (stations.flag == OK).any():
        caveats.append("stations_doubted" if given.usable.any() else "no_stations")
    grids = _describe_grids(fused, given)
    return Fit(
        fused.predict_cells(request.cells, request.grid),
        anchors.rows(anchors.usable),
        age,
        sensors,
        stations,
        held_out,
        _describe_types(fused, sensors, anchors),
        [grid for grid, _ in grids],
        fused.screened.gains.attention(sensors.flag, hours.window.start, fused.parameters.scale),
        caveats,
        conflicts if age == shown_age else 0,
        any(clear and grid["name"] == BACKGROUND for grid, clear in grids),
    )


def _station_columns(
    fused: FusedHour, stations: Instruments, age: int, scored: bool
) -> tuple[StationColumns, Estimate]:
    """The columns of an hour's stations, and their held-out estimates."""
    parameters, calibration = fused.parameters, fused.calibration
    air, usable = parameters.air, stations.usable
    flagged = fused.stations.flagged(stations, age)
    columns, held_out = StationColumns.unpaired(flagged), Estimate.unknown(len(stations))
    if not usable.any():
        return columns, held_out

    def column(values: np.ndarray, known: np.ndarray | bool = True) -> np.ndarray:
        found = np.full(len(stations), np.nan)
        found[usable] = np.where(known, values, np.nan)
        return found

    own = stations.rows(usable)
    field = fused.record.field_at(own.key, age) if fused.field else fused.field_at(own)
    fitted = calibration.posterior(own, field, ahead=False).mean
    noise_sd = np.sqrt(calibration.variances[-1])
    outlier = parameters.checks.is_outlier(column(air.log(own.value) - fitted), noise_sd)
    columns = replace(columns, flag=flagged.suspected({Flag.OUTLIER: outlier}).flag)
    if fused.field:
        distance = nearest(fused.field.sites.sensors.xy, own.xy)[0][:, 0]
        paired = distance <= parameters.reach_m
        columns = replace(
            columns,
            sensor_value=column(field.raw, paired),
            sensor_distance_m=column(distance, paired),
            fitted_global=column(air.concentration(calibration.global_line(own, field)), paired),
            fitted_spatial=column(air.concentration(fitted), paired),
        )
    if scored:
        alone = fused.held_out(own, age, None)
        whole = fused.held_out(own, age, field) if fused.field else alone
        held_out = Estimate(*map(column, whole))
        columns = replace(columns, heldout_without_sensors=column(alone.mean))
    return columns, held_out


def _sensor_columns(fused: FusedHour) -> SensorColumns:
    """Each reading, less its sensor's own gain and response to the weather, on the map's scale."""
    sensors, gains, field = fused.screened.sensors, fused.screened.gains, fused.field
    air, count = fused.parameters.air, len(sensors)
    columns = SensorColumns.uncalibrated(sensors)
    low, high = np.full((2, count), np.nan)
    columns = replace(
        columns, low=low, high=high, gain=gains.gain[:count], trust=gains.trust[:count]
    )
    if not field:
        return columns
    own = field.own_readings(gains.scatter[:count][sensors.usable])
    columns.flag[sensors.usable] = own.flag
    sound = own.flag == OK
    rows = np.flatnonzero(sensors.usable)[sound]
    placed, at = sensors.rows(rows), FieldValues(*(each[sound] for each in own.field))
    mapped = fused.calibration.predict(placed, at)
    level = air.log(own.fitted[sound])

    # But for its gain, a sensor that reads what the field expects of it gets the map's value.
    ratio = np.exp(air.log(mapped.mean) - level)
    share = fused.parameters.sensors.own_share
    columns.slope[rows] = share * ratio / gains.own_gain[rows]
    columns.intercept[rows] = share * air.offset * (ratio - 1) + (1 - share) * mapped.mean
    value = np.maximum(columns.intercept[rows] + columns.slope[rows] * placed.value, 0)
    columns.value[rows] = value
    overall = np.exp(fused.calibration.global_line(placed, at) - level)
    columns.global_value[rows] = air.concentration(air.log(placed.value) + np.log(overall))
    spread = (value + air.offset) / (mapped.mean + air.offset)
    low[rows] = np.maximum(spread * (mapped.low + air.offset) - air.offset, 0)
    high[rows] = np.maximum(spread * (mapped.high + air.offset) - air.offset, value)
    return columns


def _describe_types(
    fused: FusedHour, columns: SensorColumns, anchors: Instruments
) -> dict[str, CalibrationSummary]:
    if not fused.field:
        return {}
    calibration, air = fused.calibration, fused.parameters.air
    sensors = replace(fused.screened.sensors, flag=columns.flag)
    slope, curve = 1 + calibration.slopes.mean[0], calibration.cv_curve
    model = "spatial" if calibration.bandwidth_m else "global"
    lasting, hourly = np.split(calibration.variances.round(5), 2)
    variances = {"sensors": fused.field.variances.round(5), "lasting": lasting, "hourly": hourly}
    described: dict[str, CalibrationSummary] = {}
    for kind, rows in sensors.by_kind().items():
        # The global line is curved. This is its tangent at the type's median reading.
        read, mapped = np.median(sensors.value[rows]), np.median(columns.global_value[rows])
        tangent = float(slope * (mapped + air.offset) / (max(read, 0) + air.offset))
        distance, _ = nearest(sensors.xy[rows], anchors.xy[anchors.usable])
        lines = {"intercept": columns.intercept[rows], "slope": columns.slope[rows]}
        described[kind] = {
            "model": model if slope > LEAST_SLOPE else "stations_only",
            "bandwidth_m": calibration.bandwidth_m,
            "pairs": int((distance <= fused.parameters.reach_m).sum()),
            "global": {"intercept": float(mapped - tangent * read), "slope": tangent},
            "variances": {name: each.tolist() for name, each in variances.items()},
            "cv_curve": {"bandwidth_m": list(curve), "rmse": list(curve.values())},
            "spatial": coefficient_spread(lines, np.empty(0)),
        }
    return described


def _describe_grids(fused: FusedHour, stations: Instruments) -> list[tuple[GridSummary, bool]]:
    """What each gridded input did, and whether it clearly raises the map."""
    air, posterior = fused.parameters.air, fused.calibration.slopes
    means, sds, _ = np.reshape(air.priors(stations), (-1, 3)).T
    slopes, doubts = means + posterior.mean[1:], posterior.sd[1:]
    if fused.field:
        slopes = fused.field.layer_slopes + posterior.mean[1:]
        doubts = np.minimum(doubts, fused.field.slopes.sd[: len(slopes)])
    described = []
    for name, slope, doubt, sd in zip(stations.layers, slopes, doubts, sds, strict=True):
        step, where = 1.0, f"where {name} is one standard deviation higher"
        if name == ELEVATION:
            step = -np.expm1(-REPORTED_HEIGHT_M / air.scale_height_m)
            where = f"{REPORTED_HEIGHT_M} m above the lowlands"
        effect = 100 * float(np.expm1(slope * step))
        words = (
            f"The map is up to {abs(effect):.0f}% {'higher' if effect > 0 else 'lower'} {where}."
        )
        summary = GridSummary(
            name=name,
            slope=round(float(slope), 4),
            effect=round(effect, 1),
            unit=f"% {where}",
            weight=round(float(max(1 - doubt**2 / (sd**2 + slope**2), 0)), 3),
            words=words if abs(effect) >= 0.5 else f"The {name} grid made no difference.",
        )
        described.append((summary, slope > max(CLEAR_EVIDENCE * doubt, sd)))
    return described
