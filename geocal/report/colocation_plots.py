"""The co-location papers' plots. Each takes a `Comparison`, and gives a matplotlib figure."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from geocal.colocation.comparison import Comparison
from geocal.colocation.metrics import Orthogonal
from geocal.colocation.standards import CLASSES, EU_OBJECTIVES, TIERS
from geocal.report.drawing import (
    HALF,
    INK,
    PLAIN,
    add_legend,
    date_axis,
    draw_agreement,
    draw_series,
    literal,
    panels,
)

# Okabe and Ito's colours, one for each of the leading models.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GUIDE: dict[str, Any] = {"color": PLAIN, "ls": "--", "lw": 1}
MOST_STEPS = 700


def _unit(comparison: Comparison) -> str:
    return comparison.campaign.unit or "the reference's unit"


def _leaders(comparison: Comparison) -> dict[str, str]:
    """The best few models and plain least squares, each with its colour."""
    names = list(comparison.trials)
    shown = [name for name in names if name in (*names[: len(COLOURS) - 1], "linear")]
    return dict(zip(shown, COLOURS, strict=False))


def time_series(comparison: Comparison) -> Figure:
    """The reference and the best model over the test rows of the device that has most."""
    trial = comparison.trials[comparison.best]
    device = trial.table.groupby(level="device").size().idxmax()
    rows = trial.table.xs(device)
    # Means over regular periods keep the lines legible, and break them at gaps.
    step = trial.tested.step or trial.campaign.step
    rows = rows.resample(step * (np.ptp(rows.index) // step // MOST_STEPS + 1)).mean()
    figure, [axes] = panels([literal(f"Held-out rows {device}")], {}, width=2 * HALF)
    axes.plot(rows["reference"], ".-", color=INK, lw=1, ms=2, label="reference")
    axes.plot(rows["estimate"], ".-", color=COLOURS[0], lw=1, ms=2, label=comparison.best)
    axes.set(ylabel=f"Concentration ({_unit(comparison)})", ymargin=0.15)
    add_legend(axes)
    date_axis(axes)
    return figure


def scatters(comparison: Comparison) -> Figure:
    """Estimates against the reference, with the orthogonal line, for the best two and `linear`."""
    colours = _leaders(comparison)
    names = [name for place, name in enumerate(colours) if place < 2 or name == "linear"]
    figure, all_axes = panels(names, {})
    for name, axes in zip(names, all_axes, strict=True):
        pairs = comparison.trials[name].table
        reference, estimate = pairs.to_numpy().T
        draw_agreement(axes, reference, estimate, colours[name], _unit(comparison))
        if line := Orthogonal.of(pairs):
            label = f"{line.slope:.2f} x {line.intercept:+.3g}"
            axes.axline((0, line.intercept), slope=line.slope, label=label, **GUIDE)
            add_legend(axes)
    return figure


def model_diagrams(comparison: Comparison) -> Figure:
    """Malings' r against CvMAE, Airify's target diagram, and the EPA's tiers."""
    titles = ["Correlation and error", "Target diagram", "EPA tiers"]
    figure, (skill, target, tiers) = panels(titles, {})
    table = comparison.table.set_index("model")
    columns = {
        skill: ["r", "cvmae"],
        target: ["target_x", "target_y"],
        tiers: ["precision_error", "bias_error"],
    }
    for axes, (x, y) in columns.items():
        places = table[[x, y]].astype(float)
        axes.scatter(places[x], places[y], 12, PLAIN, lw=0)
        for name, colour in _leaders(comparison).items():
            axes.scatter(places[x][name], places[y][name], 36, colour, label=name, zorder=3)

    top = 2.5 * table["cvmae"].astype(float).median()
    skill.set(xlabel="r", ylabel="CvMAE", xlim=(1, 0), ylim=(0, top if top > 0 else 1))
    skill.legend(fontsize=8)
    for radius in 0.5, 1:
        target.add_patch(Circle((0, 0), radius, fill=False, **GUIDE))
    target.set(xlim=(-1.5, 1.5), ylim=(-1.5, 1.5), aspect="equal")
    target.set(xlabel="Centred RMSE / SD of reference", ylabel="Bias / SD of reference")
    for name, bound in TIERS.items():
        tiers.plot([0, bound, bound], [bound, bound, 0], **GUIDE)
        tiers.text(1, bound + 1, name, fontsize=8)
    span = 0, 1.4 * np.nanmax([*TIERS.values(), *places.iloc[0]])
    tiers.set(xlim=span, ylim=span, xlabel="Precision error (%)", ylabel="Bias error (%)")
    return figure


def errors_and_uncertainty(comparison: Comparison) -> Figure:
    """Sahu's violins of absolute error, and Airify's curves of expanded uncertainty."""
    figure, (violins, curves) = panels(["Absolute error", "Expanded uncertainty"], {}, width=HALF)
    colours = _leaders(comparison)
    highest = max(comparison.trials[comparison.best].table["reference"].max(), 1e-9)
    levels = np.linspace(0, highest, 200)[1:]
    for place, (name, colour) in enumerate(colours.items()):
        trial = comparison.trials[name]
        error = abs(trial.error)
        usual = error[error <= np.quantile(error, 0.99)]
        drawn = violins.violinplot(usual, [place], orientation="horizontal", showextrema=False)
        drawn["bodies"][0].set(facecolor=colour, alpha=0.7)  # type: ignore[index]
        violins.plot(np.median(error), place, "|", color=INK, ms=12)
        if line := Orthogonal.of(trial.table):
            curves.plot(levels, line.uncertainty(levels), color=colour)
    violins.set_yticks(range(len(colours)), list(colours))
    violins.set_xlabel(f"Error ({_unit(comparison)})")
    violins.invert_yaxis()
    objectives = [each for each in EU_OBJECTIVES if each.pollutant == comparison.campaign.pollutant]
    for name in CLASSES if objectives else ():
        bound = getattr(objectives[0], name)
        curves.axhline(bound, **GUIDE)
        curves.text(levels[0], bound + 1, name, fontsize=8)
    curves.set(ylim=(0, 150), xmargin=0, xlabel=f"Reference ({_unit(comparison)})", ylabel="%")
    return figure


def _heat(axes: Axes, table: pd.DataFrame, label: str | None, **style: Any) -> None:
    """A table as coloured cells, whose axes are labelled with the names of its own."""
    image = axes.imshow(table.to_numpy(dtype=float), aspect="auto", **style)
    axes.set_xticks(range(table.shape[1]), table.columns, rotation=90, fontsize=8)
    axes.set_yticks(range(len(table)), table.index, fontsize=8)
    axes.set(xlabel=table.columns.name, ylabel=table.index.name)
    axes.grid(False)
    if label:
        axes.figure.colorbar(image, ax=axes, label=label).outline.set_visible(False)


def win_table(comparison: Comparison) -> Figure:
    """Blue where the row's model wins, and red where it loses."""
    side = 2.5 + 0.15 * len(comparison.trials)
    figure, [axes] = panels(["Wilcoxon wins"], {}, [side], side)
    wins = comparison.wins
    won = pd.DataFrame([np.isin(list(wins), beaten) for beaten in wins.values()], wins, wins, int)
    _heat(axes, won - won.T, None, cmap="RdBu", vmin=-1.4, vmax=1.4)
    return figure


def weather_bins(comparison: Comparison) -> Figure:
    """Where in temperature and humidity the model was trained, and where it errs."""
    table = comparison.studies["weather_bins"].astype({"temperature": int, "rh": int})
    grid = table.pivot(index="rh", columns="temperature").sort_index(ascending=False)
    grid = grid.rename_axis(index="Humidity from", columns=[None, "Temperature from"])
    figure, (rows, error) = panels(["Training rows", "Held-out error"], {}, width=HALF)
    _heat(rows, grid["training_rows"].replace(0, np.nan), "Rows", cmap="Blues", vmin=0)
    _heat(error, grid["mae"], f"MAE ({_unit(comparison)})", cmap="Oranges", vmin=0)
    return figure


def errors_over_time(comparison: Comparison) -> Figure:
    """Error and correlation week by week, and error through the day."""
    names = {"rmse": "RMSE", "cvmae": "CvMAE"}
    weeks = comparison.studies["weekly"].set_index("week").rename(columns=names).astype(float)
    titles = ["Error by week", "Skill by week", "Error by hour"]
    figure, (error, skill, daily) = panels(titles, {})
    draw_series(error, weeks[["RMSE", "bias"]], _unit(comparison), aim=0)
    draw_series(skill, weeks[["r", "CvMAE"]], "", aim=0)
    daily.bar("hour", "mae", data=comparison.studies["hours_of_day"], color=COLOURS[0])
    daily.set(xlabel="Hour", ylabel=f"MAE ({_unit(comparison)})", xticks=range(0, 24, 6))
    return figure


def transfer_matrix(comparison: Comparison, study: str = "months") -> Figure:
    """van Ratingen's matrix of the period that trains against the period that tests."""
    grid = comparison.studies[study].pivot(index="trained", columns="tested")
    grid = grid.rename_axis(index="Trained on", columns=[None, "Tested on"])
    figure, (r2, squared) = panels(["R²", "Pearson r²"], {}, [4], HALF)
    _heat(r2, grid["r2"], "1 − SSE/SST", cmap="RdBu", vmin=-1, vmax=1)
    _heat(squared, grid["r"] ** 2, "Squared correlation", cmap="Blues", vmin=0, vmax=1)
    return figure
