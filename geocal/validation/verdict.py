"""What a validation shows. A claim stands only if its confidence interval bears it out.

The sentences are in `report/templates/verdict.txt`.
"""

from collections import defaultdict
from enum import Enum

import pandas as pd

from geocal.mapping.intervals import COVERAGE
from geocal.mapping.metrics import covered
from geocal.report.scores import NEGLIGIBLE
from geocal.report.templating import render_page
from geocal.validation.comparison import HeldOutMethods
from geocal.validation.methods import RAW, STATIONS_ALONE, WITHOUT_SENSORS
from geocal.validation.uncertainty import FEWEST_CLUSTERS, share

# A difference in RMSE below this is a tie unless it is sure.
SMALL = 0.1
# An interval that holds less than this share of a group's readings misleads there.
POOR_COVERAGE = 0.8
# Fewer readings than this say little about a group's coverage.
FEWEST_READINGS = 20
# The verdict says so if a smaller share of the readings could be scored.
NEARLY_ALL = 0.95


class Standing(Enum):
    """How the map fares against a rival, which is {}. The best comes first."""

    BETTER = "The map is more accurate than {}."
    PERHAPS_BETTER = "The map may be more accurate than {}, but these data cannot show it."
    TIE = "The map is not clearly more accurate than {}, which did about as well."
    PERHAPS_WORSE = "The map may be less accurate than {}, which did better here."
    WORSE = "The map is less accurate than {}."


def standing(rival: pd.Series) -> Standing:
    """What the ratio of the map's RMSE to a rival's shows, given the rival's overall scores."""
    if rival.ratio_high < 1 and rival.ratio < 1 - NEGLIGIBLE:
        return Standing.BETTER
    if rival.ratio_low > 1 and rival.ratio > 1 + NEGLIGIBLE:
        return Standing.WORSE
    if abs(rival.ratio - 1) < SMALL:
        return Standing.TIE
    return Standing.PERHAPS_BETTER if rival.ratio < 1 else Standing.PERHAPS_WORSE


def verdict(found: HeldOutMethods) -> list[str]:
    """A headline, and then the evidence for it."""
    overall = found.overall()
    rivals = _rivals(found)
    rows = found.tested.dropna(subset=["low", "high"])
    inside = covered(*rows[["observed", "low", "high"]].to_numpy().T)
    held = share(inside, rows["site"], rows["day"]) if len(rows) else None
    scored = len(found.tested) / found.offered
    text = render_page(
        "verdict.txt",
        found=found,
        own=overall.iloc[0],
        claims=_claims(overall, rivals),
        compared=overall.index[1:].intersection([WITHOUT_SENSORS, "idw", *rivals.values()]),
        change=_change,
        held=held,
        is_too_narrow=held and (held.high < COVERAGE or held.value < POOR_COVERAGE),
        poor_stations=_poor(found.by("station")),
        poor_categories=_poor(found.by("estimated_category")),
        poor_coverage=POOR_COVERAGE,
        has_few_sites=found.tested["site"].nunique() < FEWEST_CLUSTERS,
        has_few_days=found.days < FEWEST_CLUSTERS,
        fewest=FEWEST_CLUSTERS,
        scored=scored,
        has_lost_readings=scored < NEARLY_ALL,
    )
    return [" ".join(lines.split()) for lines in text.split("\n\n") if lines.strip()]


def _rivals(found: HeldOutMethods) -> dict[str, str]:
    """By their words, the methods to beat. Of those with no sensors, it is the hardest to beat."""
    others = found.overall()[1:]

    def hardness(name: str) -> tuple[int, float]:
        return list(Standing).index(standing(others.loc[name])), others.ratio[name]

    rivals = {}
    alone = others.index.intersection([WITHOUT_SENSORS, *STATIONS_ALONE])
    if found.method not in STATIONS_ALONE and alone.size:
        words = "the stations alone" if RAW in found.mapped else "a plain interpolation"
        rivals[words] = max(alone, key=hardness)
    if RAW in others.index:
        rivals["the raw sensors"] = RAW
    return rivals


def _claims(overall: pd.DataFrame, rivals: dict[str, str]) -> str:
    """Rivals of the same standing share a sentence."""
    alike = defaultdict(list)
    for words, name in rivals.items():
        alike[standing(overall.loc[name])].append(words)
    return " ".join(
        kind.value.format((" and than " if kind == Standing.BETTER else " or ").join(words))
        for kind, words in alike.items()
    )


def _change(ratio: float) -> str:
    digits = 1 if abs(ratio - 1) < 0.01 else 0
    return f"{abs(ratio - 1):.{digits}%} {'less' if ratio <= 1 else 'more'}"


def _poor(groups: pd.DataFrame) -> pd.Series:
    coverage = groups["coverage"][groups["n"] >= FEWEST_READINGS]
    return coverage[coverage < POOR_COVERAGE].sort_values()
