"""The figures behind validation.html. Its words are in `report/templates/validation.html`."""

from functools import partial

import numpy as np
import pandas as pd

from geocal.neighbours import nearest, positions
from geocal.report import validation_plots
from geocal.report.cartography import MapFrame
from geocal.report.templating import render_page
from geocal.times import HOUR
from geocal.validation.comparison import HeldOutMethods
from geocal.validation.methods import RAW, TITLES, WITHOUT_SENSORS
from geocal.validation.scoring import FEWEST_HOURS, daily_means
from geocal.validation.splits import SITE_M
from geocal.validation.verdict import verdict

# The typical distance to a station is taken from about this many cells.
SAMPLED_CELLS = 100_000


def render(found: HeldOutMethods) -> str:
    area = found.grid.area
    outline = area.outline(area.metric_crs)
    cells = found.grid.centres[:: len(found.grid.centres) // SAMPLED_CELLS + 1]
    stations = _groups(found, "station").join(found.stations.set_index("label"), on="group")
    attributions = [source.attribution for source in found.sources]
    return render_page(
        "validation.html",
        found=found,
        zone=found.region.timezone or "UTC",
        simulated=found.region.simulated,
        span=[found.tested["time"].min(), found.tested["time"].max() + HOUR],
        verdict=verdict(found),
        plots=validation_plots,
        frame=MapFrame(area.metric_crs, outline.bounds, outlines=[outline]),
        overall={
            "Hourly means": found.overall().rename(TITLES),
            "Daily means": found.overall("day").rename(TITLES),
        },
        means={"Hourly means": found.tested, "Daily means": daily_means(found.tested)},
        days=_by_day(found),
        groups=partial(_groups, found),
        stations=stations.drop(columns="stations").sort_values("rmse", ascending=False),
        hidden=found.stations.query("fold >= 0"),
        hidden_km=found.tested["station_m"].median() / 1000,
        cell_km=np.median(nearest(positions(found.stations), cells)[0]) / 1000,
        absent=found.mapped[found.mapped == 0].rename(TITLES).index,
        credits=dict.fromkeys(filter(None, [*attributions, *found.region.credits])),
        fewest_hours=FEWEST_HOURS,
        site_m=SITE_M,
    )


def _by_day(found: HeldOutMethods) -> pd.DataFrame:
    """The scores of the map and of its two main rivals, with columns by score and method."""
    days = {name: found.by("day", name) for name in (found.method, WITHOUT_SENSORS, RAW)}
    table = pd.concat(days, axis="columns").rename(index=pd.Timestamp, columns=TITLES)
    return table.swaplevel(axis="columns").asfreq("D")


def _groups(found: HeldOutMethods, by: str) -> pd.DataFrame:
    """The map's scores in each group, beside its error there without the sensors."""
    scores = found.by(by)
    # The categories that two maps estimate do not hold the same readings.
    if by != "estimated_category":
        scores[WITHOUT_SENSORS] = found.by(by, WITHOUT_SENSORS)["rmse"]
    return scores.reset_index()
