"""Try many models on the same rows, rank them, and study the best."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import pandas as pd

from geocal.colocation import studies
from geocal.colocation.calibration import train
from geocal.colocation.campaign import Campaign
from geocal.colocation.catalogue import MODELS, model_name
from geocal.colocation.metrics import Orthogonal, all_scores, wins
from geocal.colocation.splits import SPLITS, Split
from geocal.colocation.splits import split as split_rows
from geocal.colocation.standards import Trial, epa_targets, epa_tier, eu_objectives
from geocal.errors import InputError

FORMAT = 1
Track = Callable[[Sequence[str], str], Iterable[str]]
MOST_PERIODS = 24  # A transfer matrix takes a fit for each period, so only the latest count.


def _silently(steps: Sequence[str], description: str) -> Iterable[str]:
    return steps


@dataclass(frozen=True, eq=False)
class Comparison:
    """Models tried on the same held-out rows.

    Attributes
    ----------
    split : str
        A key of `SPLITS`, or `transfer` for a test on another campaign.
    trials : dict
        By model, from the least RMSE to the greatest.
    skipped : dict
        Why each other model does not suit the data.
    studies : dict
        Tables by name, for the best model, once `with_studies` has been called.
    """

    campaign: Campaign
    split: str
    training: Campaign
    trials: dict[str, Trial]
    skipped: dict[str, str]
    studies: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def best(self) -> str:
        return next(iter(self.trials))

    @property
    def basis(self) -> str:
        """How the scores were held out, in words."""
        return SPLITS.get(self.split, "trained on all the data, tested on another campaign")

    @cached_property
    def verdicts(self) -> dict[str, dict[str, list[dict[str, Any]]]]:
        """For each model, its rows of `epa_targets` and of `eu_objectives`."""
        return {
            name: {"epa_targets": epa_targets(trial), "eu_objectives": eu_objectives(trial)}
            for name, trial in self.trials.items()
        }

    @cached_property
    def table(self) -> pd.DataFrame:
        """The ranking. `epa` and `eu` are pass, fail, or missing where they cannot be judged."""
        rows = []
        for rank, (name, trial) in enumerate(self.trials.items(), 1):
            line = Orthogonal.of(trial.reference, trial.estimate)
            epa, eu = self.verdicts[name].values()
            rows.append(
                {"rank": rank, "model": name, **all_scores(trial.reference, trial.estimate)}
                | {"slope": line and line.slope, "intercept": line and line.intercept}
                | dict.fromkeys(("precision_error", "bias_error", "tier"))
                | epa_tier(trial)
                | {"epa": _verdict(epa), "eu": _verdict(_in_force(eu))}
            )
        return pd.DataFrame(rows)

    @cached_property
    def wins(self) -> pd.DataFrame:
        """True where the row's model beats the column's by Wilcoxon's test."""
        return wins({name: t.estimate - t.reference for name, t in self.trials.items()}, True)

    def with_studies(self, track: Track = _silently) -> Self:
        """Add every study of the best model that the campaign is large enough for."""
        campaign, model, trial = self.campaign, self.best, self.trials[self.best]
        kind = self.split if self.split in SPLITS else "forward"
        planned: dict[str, Callable[[], pd.DataFrame]] = {
            "weekly": partial(studies.weekly, trial),
            "weather_bins": partial(studies.weather_bins, trial, self.training),
            "hours_of_day": partial(studies.hours_of_day, trial),
            "sensor_share": partial(studies.sensor_share, campaign, kind),
            "averaging": partial(studies.averaging, campaign, model, kind),
            "volume": partial(studies.volume, campaign, model, kind),
        }
        for name, length in ("months", "M"), ("years", "Y"):
            parts = dict(list(studies.periods(campaign, length).items())[-MOST_PERIODS:])
            long_enough = length == "M" or (campaign.times[-1] - campaign.times[0]).days > 365
            if len(parts) > 1 and long_enough:
                planned[name] = partial(studies.transfer, parts, model)
        if campaign.side_by_side:
            planned["shared_models"] = partial(studies.shared_models, campaign, model, kind)
        done = {name: planned[name]() for name in track(list(planned), f"Studying {model}")}
        return replace(self, studies={name: rows for name, rows in done.items() if len(rows)})

    def to_dict(self) -> dict[str, Any]:
        """Everything but the estimates themselves, in JSON's types."""
        campaign = self.campaign
        return {
            "format": FORMAT,
            "reference": campaign.reference_name,
            "pollutant": campaign.pollutant,
            "unit": campaign.unit,
            "inputs": list(campaign.inputs),
            "roles": campaign.roles,
            "split": self.split,
            "basis": self.basis,
            "training_rows": len(self.training.reference),
            "notes": list(campaign.notes),
            "models": [
                row
                | self.verdicts[row["model"]]
                | {"beats": list(self.wins.columns[self.wins.loc[row["model"]]])}
                for row in _records(self.table)
            ],
            "skipped": self.skipped,
            "studies": {"model": self.best} | {k: _records(v) for k, v in self.studies.items()},
        }


def compare(
    campaign: Campaign,
    models: Sequence[str] | None = None,
    split: str = "forward",
    test: Campaign | None = None,
    track: Track = _silently,
) -> Comparison:
    """Train each model on the same rows and score it on the same others.

    Parameters
    ----------
    models
        Names from `MODELS`. By default all that suit the data; one that is named must.
    split
        `forward`, `blocks` or `random`.
    test
        Another site or season to test on, in place of a split.
    track
        Wraps the steps of a long loop, to show progress.
    """
    names = list(dict.fromkeys(map(model_name, models or MODELS)))
    campaign.check()
    if test is None:
        kind, tested, rows = split, campaign, split_rows(campaign, split)
    else:
        _check_comparable(campaign, test)
        kind, tested, rows = "transfer", test, Split(campaign.complete, test.complete)
    trials, skipped = {}, {}
    for name in track(names, "Comparing"):
        try:
            estimate = train(campaign, name, rows.train).at(tested, rows.test)
        except InputError as error:
            if models:
                raise
            skipped[name] = str(error).partition(": ")[2]
        else:
            trials[name] = Trial(tested, rows.test, estimate)
    ranked = sorted(
        trials.items(), key=lambda each: ((each[1].estimate - each[1].reference) ** 2).mean()
    )
    return Comparison(campaign, kind, campaign.take(rows.train), dict(ranked), skipped)


def _check_comparable(campaign: Campaign, test: Campaign) -> None:
    if not len(test.complete):
        raise InputError("Too few rows: none of `test` has the reference and every input.")
    if test.unit != campaign.unit:
        raise InputError(f"The reference is in {campaign.unit}, but in {test.unit} for `test`.")


def _in_force(objectives: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [each for each in objectives if each["directive"] == "2024/2881"]


def _verdict(rows: list[dict[str, Any]]) -> str | None:
    return None if not rows else "pass" if all(row["passes"] for row in rows) else "fail"


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.to_json(orient="records", date_format="iso", date_unit="s"))
