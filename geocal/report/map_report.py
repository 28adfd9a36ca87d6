"""What the report on an hour and that on a period have in common."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from geocal.flags import Flag
from geocal.mapping import catalogue
from geocal.pollutants import POLLUTANTS
from geocal.provenance import ROLES
from geocal.publish.summary import StoredSummary, scale_of
from geocal.report.cartography import MapFrame
from geocal.report.scores import Accuracy
from geocal.report.templating import render_page
from geocal.settings.webmap import shipped_phrases


def render_report(
    template: str,
    summary: StoredSummary,
    hours: pd.DataFrame,
    counts: Mapping[str, Any],
    **values: Any,
) -> str:
    """A page that extends `map_report.html`. `hours` and `counts` are as in `PeriodView`."""
    by_flag = pd.DataFrame({role: dict(counts[role]) for role in ROLES}).fillna(0)
    # In the public map's own words.
    words = shipped_phrases("en")
    by_flag["outcome"] = [
        "Used" if flag == Flag.OK else f"Left out ({flag}): {words[f'flag_{flag}']}"
        for flag in by_flag.index
    ]
    titles = {method.name: method.title for method in catalogue.METHODS}
    return render_page(
        template,
        summary=summary,
        zone=summary["timezone"],
        simulated=summary["simulated"],
        pollutant=POLLUTANTS[summary["pollutant"]],
        scale=scale_of(summary),
        place=MapFrame(summary["crs"], summary["bounds"]).whereabouts(summary["region"]),
        hours=hours,
        accuracy=Accuracy(hours),
        methods=hours["method"].replace(titles).unique(),
        by_flag=by_flag.sort_values([*ROLES], ascending=False),
        **values,
    )
