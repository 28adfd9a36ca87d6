"""The papers' studies of one model: what changes its error, and how well it travels.

Each gives a table, which is empty if the campaign is too small for it or lacks what it needs.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from geocal.colocation.alignment import averaged, in_words
from geocal.colocation.calibrator import Calibrator
from geocal.colocation.campaign import FEWEST_ROWS, Campaign
from geocal.colocation.metrics import all_scores, wins
from geocal.colocation.model import Scores
from geocal.colocation.rows import times_of
from geocal.colocation.training import Trial, held_out, train, trial_of
from geocal.errors import InputError

AVERAGING_PERIODS = pd.to_timedelta(["5min", "15min", "30min", "1h", "4h", "24h"])
# The training rows are cut to a tenth, a quarter and a half.
VOLUME_PARTS = (10, 4, 2)
WEATHER_BINS = {"temperature": 5, "rh": 10}
FEWEST_TO_SCORE = 3
# van Ratingen use only months with this much data.
LEAST_OF_A_PERIOD = pd.Timedelta(hours=200)
MOST_PERIODS = 24  # A transfer matrix takes a fit for each period, so only the latest count.


def weekly(trial: Trial) -> pd.DataFrame:
    """Malings' drift: scores for each week from Monday that has at least three rows."""
    weeks = trial.table.groupby(times_of(trial.table).to_period("W").start_time)
    return pd.DataFrame(
        {"week": week, **all_scores(rows)} for week, rows in weeks if len(rows) >= FEWEST_TO_SCORE
    )


def hours_of_day(trial: Trial) -> pd.DataFrame:
    """Sahu's daily cycle of error: `mae` for each `hour`."""
    hours = times_of(trial.table).hour.rename("hour")
    return abs(trial.error).groupby(hours).mean().reset_index(name="mae")


def weather_bins(trial: Trial) -> pd.DataFrame:
    """Sahu's error by weather: `mae`, `test_rows` and `training_rows` in bins of 5° and 10%.

    Bins are named by their lower ends.
    """
    roles = trial.campaign.roles
    if not WEATHER_BINS.keys() <= roles.keys():
        return pd.DataFrame()

    def bins(inputs: pd.DataFrame) -> list[pd.Series]:
        return [(inputs[roles[r]] // size * size).rename(r) for r, size in WEATHER_BINS.items()]

    training = trial.campaign.inputs.iloc[trial.train]
    errors = abs(trial.error).groupby(bins(trial.tested.inputs.iloc[trial.test]))
    counts = {"training_rows": training.groupby(bins(training)).size(), "test_rows": errors.size()}
    table = pd.DataFrame(counts).fillna(0).astype(int)
    return table.assign(mae=errors.mean()).reset_index()


def averaging(trial: Trial) -> pd.DataFrame:
    """Sahu's effect of averaging: scores when the data is averaged over longer periods.

    `beats` lists the periods with larger absolute errors by the Mann-Whitney test.
    """
    trials = {in_words(trial.campaign.step): trial}
    step = max(trial.campaign.step, trial.tested.step)
    for period in AVERAGING_PERIODS[step < AVERAGING_PERIODS]:
        means = averaged(trial.campaign, period)
        test = trial.other and averaged(trial.other, period)
        slower = trial_of(means, trial.model, trial.split, test)
        if len(means.complete) >= 5 * FEWEST_ROWS and len(slower.test) >= FEWEST_ROWS:
            trials[in_words(period)] = slower
    return _with_wins(trials, "period", paired=False)


def volume(trial: Trial) -> pd.DataFrame:
    """Sahu's effect of data volume: scores on the same test rows with fewer training rows.

    Forward in time the latest are kept, as a shorter co-location would; otherwise a random few.
    """
    order = trial.train[::-1]
    if trial.split != "forward":
        order = np.random.default_rng(0).permutation(trial.train)
    counts = [len(order) // part for part in VOLUME_PARTS]
    trials = {str(n): replace(trial, train=order[:n]) for n in counts if n >= 2 * FEWEST_ROWS}
    trials[str(len(order))] = trial
    return _with_wins(trials, "training_rows", paired=True).astype({"training_rows": int})


def _with_wins(trials: Mapping[str, Trial], label: str, paired: bool) -> pd.DataFrame:
    won = wins({name: trial.error for name, trial in trials.items()}, paired)
    return pd.DataFrame({label: name, **trials[name].scores, "beats": won[name]} for name in won)


def transfer(trial: Trial, length: str = "M") -> pd.DataFrame:
    """Scores of the model `trained` on each month ("M") or year ("Y") and `tested` on each.

    Where the two are the same the scores are `in_sample`.
    """
    campaign = trial.campaign
    labels = campaign.times.to_period(length)
    needed = max(LEAST_OF_A_PERIOD / campaign.step, FEWEST_ROWS)
    counts = campaign.times[campaign.complete].unique().to_period(length).value_counts()
    latest = counts.index[counts >= needed].sort_values()[-MOST_PERIODS:]
    parts = {str(label): campaign.take(labels == label) for label in latest}
    if len(parts) < 2 or (length == "Y" and np.ptp(campaign.times).days <= 365):
        return pd.DataFrame()
    found = []
    for trained, source in parts.items():
        with suppress(InputError):  # One month with a stuck input need not spoil the matrix.
            source.check()
            calibrator = train(source, trial.model, source.complete)
            for tested, target in parts.items():
                pair = {"trained": trained, "tested": tested, "in_sample": trained == tested}
                found.append(pair | all_scores(held_out(calibrator, target, target.complete)))
    return pd.DataFrame(found)


def sensor_share(trial: Trial) -> pd.DataFrame:
    """van Ratingen's check that the sensor does the work, and not the weather beside it.

    For each of the eight regressions that the inputs allow: held-out `r2`, `r2_without_sensor`,
    and their difference, `sensor_share`, in which an R² below 0 counts as 0.
    """
    roles = trial.campaign.roles
    sensor = [roles["signal"], roles.get(f"{trial.campaign.pollutant}_aux", roles["signal"])]

    def blinded(each: Campaign) -> Campaign:
        return replace(each, columns=each.columns.assign(**dict.fromkeys(sensor, 0.0)))

    blind = replace(trial, campaign=blinded(trial.campaign), tested=blinded(trial.tested))
    r2 = {}
    for model in (f"ratingen-{number}" for number in range(1, 9)):
        with suppress(InputError):
            r2[model] = [replace(each, model=model).scores["r2"] for each in (trial, blind)]
    table = pd.DataFrame(r2, ["r2", "r2_without_sensor"], dtype=float).T
    explained = table.clip(lower=0)
    table["sensor_share"] = explained["r2"] - explained["r2_without_sensor"]
    return table.reset_index(names="model")


def shared_models(campaign: Campaign, model: str, kind: str = "forward") -> pd.DataFrame:
    """Malings' comparison of models for devices that stand side by side, scored per `device`.

    `approach` is one of:

    - `individual`: the device's own model.
    - `best`: the other device's model that has the highest r on its own test rows.
    - `general`: fitted to the median signal of the other devices, as in the paper.
    - `levelled`: the same with signals levelled, the device's from its time beside the others.
    - `stranger`: the same, with the device's zero found from its own test rows alone.
    """
    trial = trial_of(campaign, model, kind)
    individual = {}
    tests = {}
    for id in campaign.ids:
        own = trial.train[campaign.devices[trial.train] == id]
        tests[id] = trial.test[campaign.devices[trial.test] == id]
        if len(own) >= FEWEST_ROWS and len(tests[id]) >= FEWEST_TO_SCORE:
            individual[id] = train(campaign, model, own)

    def scores(calibrator: Calibrator, id: str) -> Scores:
        return all_scores(held_out(calibrator, campaign, tests[id]))

    r = {id: scores(each, id)["r"] or -1 for id, each in individual.items()}
    found = []
    for id in individual if len(individual) > 1 else ():
        others = trial.train[campaign.devices[trial.train] != id]
        levelled = train(campaign, model, others, beside=trial.train)
        alone = campaign.take(tests[id])
        approaches = {
            "individual": scores(individual[id], id),
            "best": scores(individual[max(r.keys() - {id}, key=r.__getitem__)], id),
            "general": scores(train(campaign, model, others, beside=others[:0]), id),
            "levelled": scores(levelled, id),
            "stranger": all_scores(held_out(levelled.for_strangers(), alone, alone.complete)),
        }
        found += [{"approach": name, "device": id, **each} for name, each in approaches.items()]
    return pd.DataFrame(found)


def _shared_models(trial: Trial) -> pd.DataFrame:
    if not trial.campaign.side_by_side:
        return pd.DataFrame()
    return shared_models(trial.campaign, trial.model, trial.split)


STUDIES: dict[str, Callable[[Trial], pd.DataFrame]] = {
    "weekly": weekly,
    "weather_bins": weather_bins,
    "hours_of_day": hours_of_day,
    "sensor_share": sensor_share,
    "averaging": averaging,
    "volume": volume,
    "months": transfer,
    "years": partial(transfer, length="Y"),
    "shared_models": _shared_models,
}
# These divide the training campaign among themselves, whatever the models were tested on.
WITHIN_CAMPAIGN = ("months", "years", "shared_models")
