"""Try many models on the same rows, rank them, and study the best."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from geocal.colocation.campaign import Campaign
from geocal.colocation.catalogue import ALPHASENSE, MODELS, USUAL_MODELS, model_name
from geocal.colocation.cleaning import without_faults
from geocal.colocation.metrics import Orthogonal, wins
from geocal.colocation.rows import require_columns, shifted
from geocal.colocation.standards import IN_FORCE, Row, epa_tier
from geocal.colocation.studies import STUDIES, WITHIN_CAMPAIGN
from geocal.colocation.training import SPLITS, Trial, trial_of
from geocal.colocation.verdicts import STANDARDS, Tables, epa_table, eu_table, judged
from geocal.errors import InputError
from geocal.progress import Track, untracked

FORMAT = 2


@dataclass(frozen=True, eq=False)
class Comparison:
    """Models tried on the same held-out rows. Make one with `compare`.

    Attributes
    ----------
    campaign : Campaign
        The one that trained, without its faults.
    test : Campaign or None
        The one that the held-out rows belong to, if it is another.
    split : str
        A key of `SPLITS`, or `transfer` if there is a `test`.
    trials : dict
        By model, from the least RMSE to the greatest.
    skipped : dict
        Why each other model does not suit the data.
    studies : dict
        Tables by name, for the best model, once `with_studies` has been called.
    table : pandas.DataFrame
        A row for each model, with the scores below, in the reference's unit.

    Scores
    ------
    rmse, mae, bias, r, mape
        As usual. MAPE skips references that are not above zero.
    r2
        1 - SSE/SST, so bias counts against it. The EPA's R² is `pearson_r2`, which ignores bias.
    nmb, nme, cvmae
        The summed error, absolute error, and absolute error less the bias, over the summed
        reference. NMB is Malings' MNB.
    slope, intercept, target_x, target_y
        Orthogonal regression on the reference, and the place on the target diagram.
    precision_error, bias_error, tier
        The EPA's bounds in %, above 10 ppb (200 for CO), and the strictest tier that both meet: I,
        education, 50%; II and IV, hotspots and exposure, 30%; III, supplemental monitoring, 20%; V,
        regulatory, 7 to 15%.
    beats
        The models with larger absolute errors, by Wilcoxon's test at 0.05.

    Studies
    -------
    weekly, hours_of_day, weather_bins
        Drift, and where the error lies.
    averaging, volume
        Longer means, and fewer training rows.
    months, years
        Trained on each period of at least 200 hours, and tested on each; the latest 24.
    sensor_share
        How much of R² is lost without the sensor, in van Ratingen's regressions.
    shared_models
        Individual, best and general models, for devices that stand together.

    Notes
    -----
    With a `test`, the studies are scored on it, except `months`, `years` and `shared_models`. They
    refit the best model many times, so average a long campaign first.
    """

    campaign: Campaign
    test: Campaign | None
    split: str
    trials: dict[str, Trial]
    skipped: dict[str, str]
    studies: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def best(self) -> str:
        """The name of the model with the least RMSE."""
        return next(iter(self.trials))

    @property
    def basis(self) -> str:
        """How the scores were held out, in words."""
        if self.test is None:
            return SPLITS[self.split]
        trained = self.campaign.origin or "the data"
        return f"trained on all of {trained}, tested on {self.test.origin or 'another campaign'}"

    @property
    def account(self) -> list[str]:
        """Which rows were used, and what was done to them, in sentences."""
        if self.test is None:
            return self.campaign.account
        sides = {"Training": self.campaign, "Test": self.test}
        return [f"{side}: {line}" for side, each in sides.items() for line in each.account]

    @cached_property
    def results(self) -> dict[str, Row]:
        """For each model, its row of `table`, and the rows and reasons behind its verdicts."""
        found = {}
        for rank, (name, trial) in enumerate(self.trials.items(), 1):
            line = Orthogonal.of(trial.table)
            found[name] = (
                {"rank": rank, "model": name, **trial.scores}
                | {"slope": line and line.slope, "intercept": line and line.intercept}
                | dict.fromkeys(("precision_error", "bias_error", "tier"))
                | epa_tier(trial)
                | judged(trial)
            )
        return found

    @cached_property
    def table(self) -> pd.DataFrame:
        """The ranking, with errors in the reference's unit.

        `epa` and `eu` are pass, fail, partly judged or not judged.
        """
        return pd.DataFrame(self.results.values()).loc[:, :"eu"]

    @cached_property
    def wins(self) -> dict[str, list[str]]:
        """For each model, those that it beats by Wilcoxon's test."""
        return wins({name: trial.error for name, trial in self.trials.items()}, paired=True)

    @property
    def headlines(self) -> list[str]:
        """The best model's verdict on each standard, with what could not be judged."""
        best = self.results[self.best]
        return [
            f"{title}, for {self.best}: {best[standard]}."
            + "".join(f" Could not be judged: {why}." for why in best["not_judged"][standard])
            for standard, title in STANDARDS.items()
        ]

    def targets(self, models: Sequence[str], directive: str = IN_FORCE) -> Tables:
        """These models' results beside their targets, as tables of text under their captions."""
        epa = [row for name in models for row in self.results[name]["epa_targets"]]
        eu = [row for name in models for row in self.results[name]["eu_objectives"]]
        others = epa_table(epa, self.campaign.pollutant) if directive == IN_FORCE else {}
        return others | eu_table(eu, directive)

    def with_studies(self, track: Track = untracked) -> Self:
        """A copy whose `studies` has each one of the best model that the campaign allows."""
        trial = self.trials[self.best]
        done = {name: STUDIES[name](trial) for name in track([*STUDIES], f"Studying {self.best}")}
        return replace(self, studies={name: rows for name, rows in done.items() if len(rows)})

    def to_dict(self) -> dict[str, Any]:
        """Everything but the estimates themselves, in JSON's types."""
        campaign = self.campaign
        studies = {
            name: json.loads(rows.to_json(orient="records", date_format="iso", date_unit="s"))
            for name, rows in self.studies.items()
        }
        return {
            "format": FORMAT,
            "reference": campaign.reference.name,
            "pollutant": campaign.pollutant,
            "unit": campaign.unit,
            "inputs": list(campaign.inputs),
            "roles": campaign.roles,
            "split": self.split,
            "basis": self.basis,
            "training_rows": len(self.trials[self.best].train),
            "notes": list(campaign.notes),
            "test": self.test
            and {
                "files": list(self.test.files),
                "rows": len(self.test.columns),
                "complete_rows": len(self.test.complete),
                "notes": list(self.test.notes),
                "not_in_studies": [name for name in WITHIN_CAMPAIGN if name in studies],
            },
            "models": [row | {"beats": self.wins[name]} for name, row in self.results.items()],
            "skipped": self.skipped,
            "studies": {"model": self.best, **studies},
        }


def compare(
    campaign: Campaign,
    models: Sequence[str] | None = None,
    split: str | None = None,
    test: Campaign | None = None,
    track: Track = untracked,
) -> Comparison:
    """Train each model on the same rows and score it on the same others.

    Parameters
    ----------
    campaign
        From `read_campaign` or `Campaign.from_table`.
    models
        Names from `MODELS`, or `["all"]` for all that suit the data. By default `auto`, `raw`,
        `linear`, `ls-min`, `quadratic-limited`, `quadratic`, `gaussian` and `knn-d`, with `as1` to
        `as4` if there are `cells`. The others seldom win forward in time.
    split
        `forward` (the default), Malings' eight `blocks`, or Sahu's `random`. The last two flatter.
    test
        Another site or season to test on, in place of a split. Rows that training also has are left
        out, and it is refused if most are.
    track
        Wraps the steps of a long loop, to show progress.

    Returns
    -------
    Comparison
        Its `table` is the ranking, with errors in the reference's unit.

    Examples
    --------
    >>> from geocal.colocation import simulate_colocation
    >>> names = {"time": "time", "reference": "no2_ppb", "inputs": ["no2_mv", "temperature"]}
    >>> campaign = Campaign.from_table(simulate_colocation(days=5), **names)
    >>> compare(campaign, ["raw", "linear"]).best
    'linear'
    """
    named = bool(models) and list(models or ()) != ["all"]
    if models:
        names = list(dict.fromkeys(map(model_name, models if named else MODELS)))
    else:
        names = [*USUAL_MODELS, *(ALPHASENSE if campaign.cells else ())]
    if test is not None and split is not None:
        raise InputError(
            "`split` has no effect with `test`, whose rows are all held out. Give one."
        )
    campaign = without_faults(campaign)
    campaign.check()
    test = test and _as_test(campaign, test)
    rows = trial_of(campaign, "auto", split or "forward", test)
    errors = {}
    skipped = {}
    for name in track(names, "Comparing"):
        trial = replace(rows, model=name)
        try:
            errors[trial] = np.mean(trial.error**2)
        except InputError as error:
            if named:
                raise
            skipped[name] = str(error).partition(": ")[2]
    ranked = {trial.model: trial for trial in sorted(errors, key=errors.__getitem__)}
    return Comparison(campaign, test, "transfer" if test else rows.split, ranked, skipped)


def _as_test(campaign: Campaign, test: Campaign) -> Campaign:
    """`test` without faults or rows that training has, if it can stand as a test at all."""
    require_columns(test.inputs, list(campaign.inputs))
    if (test.pollutant, test.unit) != (campaign.pollutant, campaign.unit):
        raise InputError(
            f"The reference is {campaign.pollutant} in {campaign.unit}, but {test.pollutant} in "
            f"{test.unit} for `test`."
        )
    for name, unit in test.layout.get("units", {}).items():
        if (trained := campaign.layout.get("units", {}).get(name, unit)) != unit:
            raise InputError(f"{name!r} is in {trained}, but in {unit} for `test`. Convert it.")
    test = without_faults(test)
    reference = test.reference.iloc[test.complete]
    if reference.empty:
        raise InputError("Too few rows: none of `test` has the reference and every input.")
    if len(reference) > 1 and reference.nunique() == 1:
        raise InputError(
            f"The reference of `test` is {reference.max():g} in every row, as if it were stuck. "
            "Check the file and `reference`."
        )
    inputs = test.inputs[campaign.inputs.columns]
    copied = np.isin(_hashes(test, inputs), _hashes(campaign, campaign.inputs))
    if copied.mean() > 0.5:
        raise InputError(
            f"{copied.sum():,} of the {len(copied):,} rows of `test` are training rows, so "
            "they would test nothing. Give another site or season, or leave `test` out to hold "
            "out the last 30%."
        )
    same_air = np.isin(_hashes(test, test.reference), _hashes(campaign, campaign.reference))
    if np.mean(same_air & ~copied) > 0.5:
        test = test.noting(
            "It shares its times and its reference with training, so it tests another device, "
            "and flatters later use."
        )
    if copied.any():
        test = test.take(np.delete(np.arange(len(inputs)), test.complete[copied]))
        test = test.noting(f"Rows left out because training has them too: {copied.sum():,}.")
    return test


def _hashes(campaign: Campaign, values: pd.DataFrame) -> pd.Series:
    """For each complete row, a number that stands for its time in UTC and these of its values."""
    in_utc = shifted(values.iloc[campaign.complete], -campaign.utc_offset)
    return pd.util.hash_pandas_object(in_utc.droplevel("device").round(6))
