"""One word for each standard, and every result beside its target, as people read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from geocal.colocation.alignment import in_words
from geocal.colocation.standards import EPA_TARGETS, Row

Tables = dict[str, pd.DataFrame]  # by caption
STANDARDS = {"epa": "EPA targets", "eu": "EU indicative"}
PASS, FAIL, PARTLY_JUDGED, NOT_JUDGED = "pass", "fail", "partly judged", "not judged"


@dataclass(frozen=True)
class Verdict:
    """A standard as a whole. One failure fails it, and only what was judged in full passes.

    Attributes
    ----------
    reasons : tuple of str
        Why each part that was not judged could not be.
    """

    word: str
    reasons: tuple[str, ...]

    @classmethod
    def of(cls, rows: Sequence[Row], pollutant: str | None, doubts: Sequence[str] = ()) -> Self:
        """From rows of `epa_targets` or `eu_objectives`. `doubts` also keep it from a pass."""
        if not rows:
            why = f"it does not cover {pollutant}" if pollutant else "the pollutant is not known"
            return cls(NOT_JUDGED, (why,))
        devices: dict[str, set[str]] = {}
        for row in rows:
            if row["reason"]:
                devices.setdefault(row["reason"], set()).add(row["device"])
        everyone = {row["device"] for row in rows}
        reasons = tuple(
            reason if ids == everyone else f"for {', '.join(sorted(ids))}, {reason}"
            for reason, ids in devices.items()
        ) + tuple(doubts)
        if any(row["passes"] is False for row in rows):
            return cls(FAIL, reasons)
        if not any("n" in row for row in rows):
            return cls(NOT_JUDGED, reasons)
        return cls(PARTLY_JUDGED if reasons else PASS, reasons)


def beside(value: float, *bounds: float, decimals: int = 2) -> str:
    """A result with enough decimals to show which side of each bound it is on.

    >>> beside(25.004, 25, decimals=1), beside(0.6496, 0.65, 1.35), beside(0.9, 0.65, 1.35)
    ('25.004', '0.6496', '0.90')
    """
    while decimals < 12 and any(round(value, decimals) == b != value for b in bounds):
        decimals += 1
    return f"{value:z,.{decimals}f}"


def epa_table(by_model: Mapping[str, Sequence[Row]], pollutant: str | None) -> Tables:
    """Rows of `epa_targets` as text, with the targets in the headers."""
    if (target := EPA_TARGETS.get(pollutant or "")) is None:
        return {}
    low, high = round(1 - target.slope, 9), round(1 + target.slope, 9)
    decimals = 3 if target.unit == "ppm" else 2
    or_nrmse = f" or {target.nrmse:g}%" if target.nrmse else ""
    # Each target's header, its bounds, and the percentage that may be met in its place.
    columns = {
        "slope": (f"Slope {low:g} to {high:g}", (low, high), None),
        "intercept": (
            f"Intercept ±{target.intercept:g}",
            (-target.intercept, target.intercept),
            None,
        ),
        "pearson_r2": (f"Pearson r² ≥ {target.r2:g}", (target.r2,), None),
        "rmse": (
            f"RMSE ≤ {target.rmse:g}{or_nrmse}",
            (target.rmse,),
            "nrmse" if or_nrmse else None,
        ),
        "sd": (f"SD ≤ {target.sd:g} or {target.cv:g}%", (target.sd,), "cv"),
    }

    def result(row: Row, name: str) -> str:
        _, bounds, percentage = columns[name]
        if name not in row:
            return "–"
        text = beside(row[name], *bounds, decimals=decimals)
        if percentage and row[percentage] is not None:
            text += f", {beside(row[percentage], getattr(target, percentage), decimals=0)}%"
        return f"{text} (fails)" if name in row["failed"] else text

    lines = [
        {"Model": model, "Device": row["device"], "Verdict": _word(row), "Means": _count(row)}
        | {header: result(row, name) for name, (header, *_) in columns.items()}
        for model, rows in by_model.items()
        for row in rows
    ]
    return _table(f"US EPA targets: means over {in_words(target.period)}, in {target.unit}", lines)


def eu_table(by_model: Mapping[str, Sequence[Row]], directive: str) -> Tables:
    """One directive's rows of `eu_objectives` as text."""

    def uncertainty(row: Row) -> str:
        if "uncertainty" not in row:
            return "–"
        bounds = row["fixed"], row["indicative"], row["estimation"]
        text = f"{beside(row['uncertainty'], *bounds, decimals=1)}%"
        return f"{text} (extrapolated)" if row["extrapolated"] else text

    lines = [
        {
            "Model": model,
            "Device": row["device"],
            "Limit": f"{row['limit']:,g} over {row['period']}",
            "Verdict": _word(row),
            "Means": _count(row),
            "Uncertainty": uncertainty(row),
            "Allowed": f"{row['indicative']:g}% ({row['source']})",
            "Class": row.get("class", "–"),
        }
        for model, rows in by_model.items()
        for row in rows
        if row["directive"] == directive
    ]
    return _table(f"EU Directive {directive}: expanded uncertainty at each limit, in µg/m³", lines)


def _word(row: Row) -> str:
    return Verdict.of([row], None).word


def _count(row: Row) -> str:
    return f"{row['n']:,}" if "n" in row else "–"


def _table(caption: str, lines: list[dict[str, str]]) -> Tables:
    """Nothing without lines. Devices are named only if they have names."""
    if not lines:
        return {}
    table = pd.DataFrame(lines)
    return {caption: table if table["Device"].any() else table.drop(columns="Device")}
