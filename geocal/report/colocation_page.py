"""A comparison as one HTML page that needs no network."""

import pandas as pd

from geocal.colocation.alignment import in_words
from geocal.colocation.catalogue import MODELS
from geocal.colocation.comparison import Comparison
from geocal.colocation.standards import LOWER_LIMITS, tier_bounds
from geocal.colocation.verdicts import STANDARDS, beside
from geocal.report import colocation_plots
from geocal.report.templating import render_page


def report(comparison: Comparison) -> str:
    """The page's HTML. It shows the studies that the comparison has."""
    campaign = comparison.campaign
    studies = dict(comparison.studies)
    for name in studies.keys() & {"averaging", "volume"}:
        studies[name] = studies[name].assign(beats=studies[name]["beats"].map(", ".join))
    if "shared_models" in studies:
        by_approach = studies["shared_models"].groupby("approach", sort=False, as_index=False)
        studies["shared_models"] = by_approach.median(numeric_only=True)
    bounds = tier_bounds(campaign.pollutant)
    tiers = comparison.table.dropna(subset="tier")
    for error in "precision_error", "bias_error":
        tiers[error] = [beside(value, *bounds.values(), decimals=1) for value in tiers[error]]
    columns = campaign.columns.dropna().agg(["min", "median", "max"]).T
    roles = pd.Series(list(campaign.roles), campaign.roles.values())
    columns["roles"] = roles.groupby(level=0).agg(", ".join)
    models = pd.DataFrame(MODELS.values(), MODELS).loc[[*comparison.trials, *comparison.skipped]]
    # The remedies name Python's keywords, and are left to the JSON.
    skipped = pd.Series(comparison.skipped, dtype="str")
    models["why"] = skipped.str.replace(r"(;|, as) .*|`", "", regex=True)
    return render_page(
        "colocation.html",
        comparison=comparison,
        plots=colocation_plots,
        standards=STANDARDS,
        studies=studies,
        tier_bounds=bounds,
        tiers=tiers,
        lower_limit=LOWER_LIMITS.get(campaign.pollutant or ""),
        step=in_words(campaign.step),
        columns=columns.reset_index(names="column"),
        models=models.reset_index(names="model"),
    )
