"""One word for each standard, and every result beside its target, as people read them."""

from collections.abc import Sequence

import pandas as pd

from geocal.colocation.alignment import in_words
from geocal.colocation.standards import (
    CLASSES,
    EPA_TARGETS,
    IN_FORCE,
    PERCENTAGES,
    Row,
    epa_targets,
    eu_objectives,
)
from geocal.colocation.training import Trial

Tables = dict[str, pd.DataFrame]  # by caption
STANDARDS = {"epa": "EPA targets", "eu": "EU indicative"}
PASS = "pass"
FAIL = "fail"
PARTLY_JUDGED = "partly judged"
NOT_JUDGED = "not judged"
DISPUTED = (
    "held-out rows were left out where the reference was off its scale, so the sensor may have "
    "missed a true event"
)


def judged(trial: Trial) -> Row:
    """The word for each of `STANDARDS`, the reasons for what was `not_judged`, and every row."""
    # Had the sensor missed a true event, leaving it out would be what let it pass.
    is_later = trial.split == "forward" and not trial.other
    since = trial.campaign.times[trial.train[-1]] if is_later else pd.Timestamp.min
    disputed = any(time > since for time in trial.tested.disputed)
    epa, eu = (
        [_with_verdict(row | {"model": trial.model}, disputed) for row in judge(trial)]
        for judge in (epa_targets, eu_objectives)
    )
    deciding = {"epa": epa, "eu": [row for row in eu if row["directive"] == IN_FORCE]}
    words = {standard: _verdict(rows) for standard, rows in deciding.items()}
    why = {
        standard: _reasons(rows, trial.campaign.pollutant) for standard, rows in deciding.items()
    }
    return words | {"epa_targets": epa, "eu_objectives": eu, "not_judged": why}


def _with_verdict(row: Row, disputed: bool) -> Row:
    if row["passes"] and disputed:
        return row | {"verdict": PARTLY_JUDGED, "passes": None, "reason": DISPUTED}
    if row["passes"] is None:
        # The EPA's other targets are judged even where agreement between devices cannot be.
        return row | {"verdict": PARTLY_JUDGED if "pearson_r2" in row else NOT_JUDGED}
    return row | {"verdict": PASS if row["passes"] else FAIL}


def _verdict(rows: Sequence[Row]) -> str:
    """A standard as a whole. One failure fails it, and only what was judged in full passes."""
    words = {row["verdict"] for row in rows} or {NOT_JUDGED}
    if FAIL in words:
        return FAIL
    return words.pop() if len(words) == 1 else PARTLY_JUDGED


def _reasons(rows: Sequence[Row], pollutant: str | None) -> list[str]:
    """Why each part of a standard that was not judged could not be."""
    if not rows:
        return [f"it does not cover {pollutant}" if pollutant else "the pollutant is not known"]
    table = pd.DataFrame(rows)
    return [
        reason if {*ids} == {*table["device"]} else f"for {', '.join(ids)}, {reason}"
        for reason, ids in table.groupby("reason", sort=False)["device"].unique().items()
    ]


def beside(value: float, *bounds: float, decimals: int = 2) -> str:
    """A result with enough decimals to show which side of each bound it is on.

    >>> beside(25.004, 25, decimals=1), beside(0.6496, 0.65, 1.35), beside(0.9, 0.65, 1.35)
    ('25.004', '0.6496', '0.90')
    """
    while decimals < 12 and any(round(value, decimals) == b != value for b in bounds):
        decimals += 1
    return f"{value:z,.{decimals}f}"


def epa_table(rows: Sequence[Row], pollutant: str | None) -> Tables:
    """Rows of `epa_targets` that name their `model`, as text, with the targets in the headers."""
    target = EPA_TARGETS.get(pollutant or "")
    if target is None or not rows:
        return {}
    decimals = 3 if target.unit == "ppm" else 2
    low, high = target.bounds["slope"]
    headers = {
        "slope": f"Slope {low:g} to {high:g}",
        "intercept": f"Intercept ±{target.intercept:g}",
        "pearson_r2": f"Pearson r² ≥ {target.r2:g}",
        "rmse": f"RMSE ≤ {target.rmse:g}" + (f" or {target.nrmse:g}%" if target.nrmse else ""),
        "sd": f"SD ≤ {target.sd:g} or {target.cv:g}%",
    }

    def result(row: Row, name: str) -> str:
        text = beside(row[name], *target.bounds[name], decimals=decimals)
        percentage = PERCENTAGES.get(name, "")
        if row.get(percentage) is not None and getattr(target, percentage):
            text += f", {beside(row[percentage], getattr(target, percentage), decimals=0)}%"
        return f"{text} (fails)" if name in row["failed"] else text

    table = _opening(rows)
    for name, header in headers.items():
        table[header] = [result(row, name) if name in row else "–" for row in rows]
    return {f"US EPA targets: means over {in_words(target.period)}, in {target.unit}": table}


def eu_table(rows: Sequence[Row], directive: str) -> Tables:
    """One directive's rows of `eu_objectives` as text."""
    rows = [row for row in rows if row["directive"] == directive]
    if not rows:
        return {}

    def uncertainty(row: Row) -> str:
        text = beside(row["uncertainty"], *map(row.__getitem__, CLASSES), decimals=1)
        return f"{text}% (extrapolated)" if row["extrapolated"] else f"{text}%"

    table = _opening(rows).assign(
        Limit=["{limit:,g} over {period}".format(**row) for row in rows],
        Uncertainty=[uncertainty(row) if "n" in row else "–" for row in rows],
        Allowed=["{indicative:g}% ({source})".format(**row) for row in rows],
        Class=[row.get("class", "–") for row in rows],
    )
    return {f"EU Directive {directive}: expanded uncertainty at each limit, in µg/m³": table}


def _opening(rows: Sequence[Row]) -> pd.DataFrame:
    """The first columns of a table. Devices are named only if they have names."""
    table = pd.DataFrame(rows)[["model", "device", "verdict"]].rename(columns=str.title)
    table["Means"] = [f"{row['n']:,}" if "n" in row else "–" for row in rows]
    return table if table["Device"].any() else table.drop(columns="Device")
