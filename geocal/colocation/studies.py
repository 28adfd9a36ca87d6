"""The papers' studies of one model: what changes its error, and how well it travels."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from geocal.colocation.alignment import averaged, in_words
from geocal.colocation.calibration import Calibration, train
from geocal.colocation.campaign import FEWEST_ROWS, Campaign
from geocal.colocation.estimators import Polynomial
from geocal.colocation.metrics import all_scores, wins
from geocal.colocation.splits import Holdout, Split, hold_out, split
from geocal.colocation.standards import Trial
from geocal.errors import InputError

AVERAGING_PERIODS = tuple(map(pd.Timedelta, ("5min", "15min", "30min", "1h", "4h", "24h")))
# van Ratingen use only months with this much data.
LEAST_OF_A_PERIOD = pd.Timedelta(hours=200)


def try_model(campaign: Campaign, model: str, rows: Split) -> Trial:
    """Train on one side of a split, and estimate the other."""
    return trial_of(model, Holdout(campaign, rows.train, campaign, rows.test))


def trial_of(model: str, rows: Holdout) -> Trial:
    """Train on the training rows, and estimate those that are held out."""
    calibration = train(rows.campaign, model, rows.train)
    return Trial(rows.tested, rows.test, calibration.at(rows.tested, rows.test))


def _scores(trial: Trial) -> dict[str, Any]:
    return all_scores(trial.reference, trial.estimate)


def weekly(trial: Trial) -> pd.DataFrame:
    """Malings' drift: scores for each week from Monday that has at least three rows."""
    table = trial.table
    weeks = table.groupby(table.index.to_period("W").start_time)
    found = [
        {"week": week, **all_scores(rows["reference"], rows["estimate"])}
        for week, rows in weeks
        if len(rows) >= 3
    ]
    return pd.DataFrame(found)


def weather_bins(trial: Trial, training: Campaign) -> pd.DataFrame:
    """Sahu's error by weather: `mae`, `test_rows` and `training_rows` in bins of 5° and 10%.

    Bins are named by their lower ends. The table is empty without temperature and humidity.
    """
    roles, widths = trial.campaign.roles, {"temperature": 5, "rh": 10}
    if not widths.keys() <= roles.keys():
        return pd.DataFrame()

    def bins(inputs: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({r: inputs[roles[r]].to_numpy() // w * w for r, w in widths.items()})

    test = bins(trial.campaign.inputs.iloc[trial.rows])
    errors = test.assign(error=abs(trial.estimate - trial.reference)).groupby(list(widths))["error"]
    counts = {"training_rows": bins(training.inputs).value_counts(), "test_rows": errors.size()}
    table = pd.concat(counts, axis="columns").fillna(0).astype(int)
    return table.assign(mae=errors.mean()).sort_index().reset_index()


def hours_of_day(trial: Trial) -> pd.DataFrame:
    """Sahu's daily cycle of error: `mae` for each `hour`."""
    table = trial.table
    error = abs(table["estimate"] - table["reference"])
    return error.groupby(table.index.hour.rename("hour")).mean().reset_index(name="mae")


def averaging(
    campaign: Campaign,
    model: str,
    kind: str = "forward",
    test: Campaign | None = None,
    whole: Trial | None = None,
) -> pd.DataFrame:
    """Sahu's effect of averaging: scores when the data is averaged over longer periods.

    `beats` lists the periods with larger absolute errors by the Mann-Whitney test. `whole` is the
    trial of the rows as they are, if it has been made already.
    """
    trials = {in_words(campaign.step): whole or trial_of(model, hold_out(campaign, kind, test))}
    step = max(campaign.step, (test or campaign).step)
    for period in (period for period in AVERAGING_PERIODS if period > step):
        means, tested = averaged(campaign, period), test and averaged(test, period)
        if (
            len(means.complete) >= 5 * FEWEST_ROWS
            and len((tested or means).complete) >= FEWEST_ROWS
        ):
            trials[in_words(period)] = trial_of(model, hold_out(means, kind, tested))
    return _with_wins(trials, "period", paired=False)


def volume(
    campaign: Campaign,
    model: str,
    kind: str = "forward",
    test: Campaign | None = None,
    whole: Trial | None = None,
) -> pd.DataFrame:
    """Sahu's effect of data volume: scores on the same test rows with fewer training rows.

    Forward in time the latest are kept, as a shorter co-location would; otherwise a random few.
    `whole` is as in `averaging`.
    """
    rows = hold_out(campaign, kind, test)
    order = (
        rows.train[::-1] if kind == "forward" else np.random.default_rng(0).permutation(rows.train)
    )
    counts = [len(order) // part for part in (10, 4, 2) if len(order) // part >= 2 * FEWEST_ROWS]
    trials = {str(count): trial_of(model, rows._replace(train=order[:count])) for count in counts}
    trials[str(len(order))] = whole or trial_of(model, rows)
    return _with_wins(trials, "training_rows", paired=True).astype({"training_rows": int})


def _with_wins(trials: Mapping[str, Trial], label: str, paired: bool) -> pd.DataFrame:
    won = wins({name: t.estimate - t.reference for name, t in trials.items()}, paired)
    return pd.DataFrame(
        {label: name, **_scores(trial), "beats": list(won.columns[won.loc[name]])}
        for name, trial in trials.items()
    )


def transfer(campaigns: Mapping[str, Campaign], model: str) -> pd.DataFrame:
    """Scores of a model `trained` on each campaign and `tested` on each: sites, years or months.

    Where the two are the same the scores are `in_sample`.
    """
    found = []
    for trained, source in campaigns.items():
        with suppress(InputError):  # One month with a stuck input need not spoil the matrix.
            source.check()
            calibration = train(source, model, source.complete)
            for tested, target in campaigns.items():
                pair = {"trained": trained, "tested": tested, "in_sample": trained == tested}
                found.append(pair | _scores_on(calibration, target, target.complete))
    return pd.DataFrame(found)


def periods(campaign: Campaign, length: str = "M") -> dict[str, Campaign]:
    """The campaign's calendar months ("M") or years ("Y") that have 200 hours of data."""
    labels = campaign.times.to_period(length)
    parts = {str(label): campaign.take(labels == label) for label in labels.unique()}
    needed = max(LEAST_OF_A_PERIOD / campaign.step, FEWEST_ROWS)
    return {name: p for name, p in parts.items() if p.times[p.complete].nunique() >= needed}


def _scores_on(calibration: Calibration, campaign: Campaign, rows: np.ndarray) -> dict[str, Any]:
    return all_scores(campaign.reference[rows], calibration.at(campaign, rows))


def sensor_share(
    campaign: Campaign, kind: str = "forward", test: Campaign | None = None
) -> pd.DataFrame:
    """van Ratingen's check that the sensor does the work, and not the weather beside it.

    For each of the eight regressions that the inputs allow: held-out `r2`, `r2_without_sensor`,
    and their difference, `sensor_share`, in which an R² below 0 counts as 0.
    """
    rows, found = hold_out(campaign, kind, test), []
    for model in (f"ratingen-{number}" for number in range(1, 9)):
        try:
            calibration = train(campaign, model, rows.train)
        except InputError:
            continue
        seen, unseen = (
            calibration.features.matrix(each.inputs, each.devices)[part]
            for each, part in ((campaign, rows.train), (rows.tested, rows.test))
        )
        seen[:, 0] = unseen[:, 0] = 0  # The signal is the first column.
        blind = Polynomial("crossed").fit(seen, campaign.reference[rows.train])
        without = all_scores(rows.tested.reference[rows.test], blind.predict(unseen))["r2"]
        full = _scores_on(calibration, rows.tested, rows.test)["r2"]
        found.append({"model": model, "r2": full, "r2_without_sensor": without})
    table = pd.DataFrame(found).astype({"r2": float, "r2_without_sensor": float})
    explained = table[["r2", "r2_without_sensor"]].clip(lower=0)
    return table.assign(sensor_share=explained["r2"] - explained["r2_without_sensor"])


def shared_models(campaign: Campaign, model: str, kind: str = "forward") -> pd.DataFrame:
    """Malings' comparison of models for devices that stand side by side, scored per `device`.

    `approach` is one of:

    - `individual`: the device's own model.
    - `best`: the other device's model that has the highest r on its own test rows.
    - `general`: fitted to the median signal of the other devices, as in the paper.
    - `levelled`: the same with zeros levelled, the device's from its time beside the others.
    - `stranger`: the same, with the device's zero found from its own test rows alone.
    """
    rows, devices = split(campaign, kind), campaign.devices
    own = {id: Split(*(part[devices[part] == id] for part in rows)) for id in campaign.ids}
    own = {id: s for id, s in own.items() if len(s.train) >= FEWEST_ROWS and len(s.test) >= 3}
    if len(own) < 2:
        return pd.DataFrame()
    individual = {id: train(campaign, model, s.train, level=False) for id, s in own.items()}
    r = {id: _scores_on(individual[id], campaign, s.test)["r"] or -1 for id, s in own.items()}
    found = []
    for id, (_, test) in own.items():
        others = rows.train[devices[rows.train] != id]
        levelled = train(campaign, model, others, beside=rows.train)
        zeros = levelled.zeros and replace(levelled.zeros, offsets={})
        approaches = {
            "individual": individual[id],
            "best": individual[max(own.keys() - {id}, key=r.__getitem__)],
            "general": train(campaign, model, others, level=False),
            "levelled": levelled,
        }
        scores = {name: _scores_on(each, campaign, test) for name, each in approaches.items()}
        alone = campaign.take(test)
        scores["stranger"] = _scores_on(replace(levelled, zeros=zeros), alone, alone.complete)
        found += [{"approach": name, "device": id, **each} for name, each in scores.items()]
    return pd.DataFrame(found)
