"""A comparison as one HTML page that needs no network."""

from collections.abc import Iterator

import pandas as pd

from geocal.colocation import plots
from geocal.colocation.alignment import in_words
from geocal.colocation.catalogue import MODELS
from geocal.colocation.comparison import Comparison
from geocal.htmlreport import Block, Facts, Notice, Plot, Section, Table, render_page

LABELS = {
    "rmse": "RMSE", "mae": "MAE", "r2": "R²", "r": "r", "n": "n", "nmb": "NMB", "nme": "NME",
    "cvmae": "CvMAE", "mape": "MAPE %", "nrmse": "NRMSE %", "sd": "SD", "cv": "CV %",
    "epa": "EPA", "eu": "EU", "precision_error": "Precision %", "bias_error": "Bias error %",
    "uncertainty": "Uncertainty %", "indicative": "Allowed %", "limit": "Limit µg/m³",
    "r2_without_sensor": "R² without the sensor", "passes": "Verdict",
}  # fmt: skip
SCORES = ["n", "rmse", "mae", "bias", "r2", "r"]


def report(comparison: Comparison) -> str:
    """The page's HTML. It shows the studies that the comparison has."""
    campaign = comparison.campaign
    sections = {
        "Ranking": _ranking(comparison),
        "Targets and objectives": _standards(comparison),
        "Models compared": _diagrams(comparison),
        "Where the error lies": _errors(comparison),
        "What changes it": _studies(comparison),
        "Data": _data(comparison),
    }
    flattering = "These scores flatter: test rows lie among the training rows. Only a forward "
    flattering += "split shows how a model will do after the co-location."
    return render_page(
        "Co-location report",
        [Section(title, made) for title, blocks in sections.items() if (made := list(blocks))],
        subtitle=f"{campaign.reference_name}, {campaign.times[0]:%d %b %Y} to "
        f"{campaign.times[-1]:%d %b %Y}",
        notice=flattering if comparison.split in ("random", "blocks") else "",
    )


def _table(rows: pd.DataFrame, columns: list[str], caption: str) -> Table:
    shown = rows[[name for name in columns if name in rows]].copy()
    for name in shown.columns.intersection(["beats", "failed"]):
        shown[name] = shown[name].map(", ".join)
    if "passes" in shown:
        shown["passes"] = shown["passes"].map({True: "pass", False: "fail"})
    labels = {name: LABELS.get(name, name.replace("_", " ").capitalize()) for name in shown}
    whole = ("mape", "nrmse", "cv", "precision_error", "bias_error", "uncertainty")
    return Table(shown.rename(columns=labels), caption, {LABELS[name]: ",.0f" for name in whole})


def _ranking(comparison: Comparison) -> Iterator[Block]:
    best, unit = comparison.table.iloc[0], comparison.campaign.unit or ""
    yield Facts(
        {
            "Best model": comparison.best,
            "Held-out RMSE": f"{best['rmse']:.3g} {unit}",
            "Held-out R²": "–" if pd.isna(best["r2"]) else f"{best['r2']:.2f}",
            "EPA targets": best["epa"] if pd.notna(best["epa"]) else "not judged",
            "EU indicative": best["eu"] if pd.notna(best["eu"]) else "not judged",
        }
    )
    yield (
        f"Scores are on {best['n']:,} held-out rows ({comparison.basis}). The best of many models "
        "on the same rows is also partly the luckiest."
    )
    yield Plot(plots.time_series(comparison), "The best model against the reference.")
    columns = ["model", *SCORES[1:], "nmb", "nme", "cvmae", "mape", "tier", "epa", "eu"]
    yield _table(comparison.table, columns, "From the least RMSE to the greatest")


def _standards(comparison: Comparison) -> Iterator[Block]:
    epa, eu = map(pd.DataFrame, comparison.verdicts[comparison.best].values())
    yield f"For {comparison.best}, on the held-out rows. This screens a sensor; it certifies none."
    if len(epa):
        statistics = ["n", "slope", "intercept", "r2", "rmse", "nrmse", "sd", "cv"]
        named = ["device"] if epa["device"].any() else []
        caption = f"US EPA performance targets: means over {epa['period'][0]}, in {epa['unit'][0]}"
        yield _table(epa, [*named, "passes", "failed", *statistics], caption)
    if len(eu):
        columns = ["directive", "period", "limit", "passes", "uncertainty", "indicative", "class"]
        caption = "EU objectives for indicative measurements: expanded uncertainty at the limit"
        yield _table(eu, [*columns, "n", "slope", "intercept"], caption)
        if limits := sorted(set(eu.loc[eu["extrapolated"], "limit"])):
            listed = " or ".join(f"{limit:,}" for limit in limits)
            yield Notice(
                f"The air never reached half of {listed} µg/m³: that verdict extrapolates."
            )
    if not (len(epa) and len(eu)):
        yield Notice(
            "A standard is judged only if it covers the pollutant, the reference's unit is known "
            "(`pollutant`, `unit`), and the held-out rows give five means over its period."
        )


def _diagrams(comparison: Comparison) -> Iterator[Block]:
    yield Plot(plots.scatters(comparison), "Held-out estimates, with their orthogonal regression.")
    yield Plot(
        plots.model_diagrams(comparison),
        "Better is towards the lower left, or the centre of the target. Grey dots are the other "
        "models; the worst may be off the scale.",
    )
    yield Plot(
        plots.errors_and_uncertainty(comparison),
        "Left: errors without their top 1%, and the median. Right: uncertainty of single rows, in "
        "the same colours, against the EU's classes.",
    )
    if len(comparison.trials) > 1:
        yield Plot(
            plots.win_table(comparison),
            "Blue: the row's model has smaller absolute errors than the column's (one-sided, at "
            "0.05). Red: larger. The test takes rows as independent, so it finds wins too readily.",
        )


def _errors(comparison: Comparison) -> Iterator[Block]:
    if "weekly" in comparison.studies:
        yield Plot(plots.drift(comparison), f"{comparison.best} on held-out rows.")
    if "weather_bins" in comparison.studies:
        yield Plot(
            plots.weather_bins(comparison), "Error tends to be high where training was thin."
        )


def _studies(comparison: Comparison) -> Iterator[Block]:
    done, model = comparison.studies, comparison.best
    if "averaging" in done:
        caption = f"{model} on longer means. Wins are by the Mann-Whitney test"
        yield _table(done["averaging"], ["period", *SCORES, "beats"], caption)
    if "volume" in done:
        caption = f"{model} with fewer training rows. Wins are by Wilcoxon's test"
        yield _table(done["volume"], ["training_rows", *SCORES, "beats"], caption)
    if "sensor_share" in done:
        caption = "The sensor's own share of held-out R², in van Ratingen's regressions"
        yield _table(done["sensor_share"], list(done["sensor_share"]), caption)
    for study in "months", "years":
        if study in done:
            caption = f"{model} carried between {study}. The diagonal is in-sample."
            yield Plot(plots.transfer_matrix(comparison, study), caption)
    if "shared_models" in done:
        scores = done["shared_models"].set_index("approach")[[*SCORES[1:], "cvmae"]].astype(float)
        medians = scores.groupby(level=0, sort=False).median().reset_index()
        yield _table(medians, list(medians), f"{model} shared between devices: median scores")
        yield (
            "Individual: the device's own model. Best: the best other device's. General: fitted to "
            "the others' median signal. Levelled: the same, with zeros matched side by side. "
            "Stranger: the same, with the zero found from the device's own readings."
        )


def _data(comparison: Comparison) -> Iterator[Block]:
    campaign = comparison.campaign
    yield (
        f"{len(campaign.complete):,} of {len(campaign.reference):,} rows have the reference and "
        f"every input. They are {in_words(campaign.step)} apart."
    )
    yield from campaign.notes
    ranges = campaign.columns.iloc[campaign.complete].agg(["min", "median", "max"]).T
    roles = [", ".join(r for r, c in campaign.roles.items() if c == name) for name in ranges.index]
    ranges = ranges.reset_index(names="column").assign(taken_as=roles)
    yield _table(ranges, ["column", "taken_as", "min", "median", "max"], "Columns")
    models = pd.DataFrame(
        {"model": name, "source": recipe.source, "summary": recipe.summary}
        | {"left_out_because": comparison.skipped.get(name, "")}
        for name, recipe in MODELS.items()
        if name in comparison.trials or name in comparison.skipped
    )
    yield _table(models, list(models), "Models")
