"""What the report on an hour and that on a period have in common."""

from typing import Any

from geocal.flags import Flag
from geocal.mapping import catalogue
from geocal.pollutants import POLLUTANTS
from geocal.publish.summary import scale_of
from geocal.report.cartography import MapFrame
from geocal.report.period_view import PeriodView
from geocal.report.scores import Accuracy
from geocal.report.templating import render_page
from geocal.settings.webmap import shipped_phrases


def render_report(template: str, period: PeriodView, **values: Any) -> str:
    """A page that extends `map_report.html`. An hour is a period of one."""
    summary = period.summary
    by_flag = period.counts.sort_values(["sensors", "stations"], ascending=False)
    # In the public map's own words.
    words = shipped_phrases("en")
    by_flag["outcome"] = [
        "Used" if flag == Flag.OK else f"Left out ({flag}): {words[f'flag_{flag}']}"
        for flag in by_flag.index
    ]
    titles = {method.name: method.title for method in catalogue.METHODS}
    return render_page(
        template,
        period=period,
        summary=summary,
        zone=summary["timezone"],
        simulated=summary["simulated"],
        pollutant=POLLUTANTS[summary["pollutant"]],
        scale=scale_of(summary),
        place=MapFrame(summary["crs"], summary["bounds"]).whereabouts(summary["region"]),
        hours=period.hours,
        accuracy=Accuracy(period.hours),
        methods=period.hours["method"].replace(titles).unique(),
        by_flag=by_flag,
        **values,
    )
