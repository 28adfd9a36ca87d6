"""Train a model of the catalogue on some rows of a campaign, and try it on others."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from geocal.colocation.calibrator import CLEAN_AIR, Calibrator, Levelling
from geocal.colocation.campaign import FEWEST_ROWS, Campaign
from geocal.colocation.catalogue import MODELS
from geocal.colocation.estimators import Alphasense, Unchanged
from geocal.colocation.estimators.parametric import least_squares, residuals
from geocal.colocation.metrics import Scores, all_scores
from geocal.colocation.roles import PARTICLES, sensor_columns
from geocal.errors import InputError

TRAINING_SHARE = 0.7
BLOCKS = 8
# Only `forward` tells how a model will do after deployment.
SPLITS = {
    "forward": "forward in time: trained on the first 70%, tested on the rest",
    "blocks": "Malings' eight blocks, the first 70% of each training: flatters later use",
    "random": "a random 70% training, as by Sahu: flatters later use",
}
# A gain is a ratio of the ranges between these percentiles, which a few spikes do not move.
RANGE = (5, 95)
# A signal with a lower rank correlation to the typical one is mostly noise, and keeps a gain of 1.
LEAST_CORRELATION = 0.8
# Levelling changes the median where a device is absent, so it is repeated.
ROUNDS = 3
# Sites differ too, so devices that stood apart are levelled only if a line's error falls to this.
CLEAR_GAIN = 0.75


@dataclass(frozen=True, eq=False)
class Trial:
    """A model, trained on some rows and tested on others. It is fitted when first asked.

    Attributes
    ----------
    model, split : str
        Keys of `MODELS` and of `SPLITS`.
    campaign, train
        The campaign that trains, and the positions of its rows that do.
    tested, test
        The same or another campaign, and the positions of its held-out rows.
    """

    model: str
    split: str
    campaign: Campaign
    train: np.ndarray
    tested: Campaign
    test: np.ndarray

    @property
    def other(self) -> Campaign | None:
        """The campaign that the held-out rows belong to, if it is another one."""
        return None if self.tested is self.campaign else self.tested

    @cached_property
    def table(self) -> pd.DataFrame:
        """The held-out `reference` and `estimate`, by device and time."""
        return held_out(train(self.campaign, self.model, self.train), self.tested, self.test)

    @property
    def error(self) -> pd.Series:
        return self.table["estimate"] - self.table["reference"]

    @cached_property
    def scores(self) -> Scores:
        return all_scores(self.table)


def trial_of(
    campaign: Campaign,
    model: str,
    split: str = "forward",
    test: Campaign | None = None,
    share: float = TRAINING_SHARE,
) -> Trial:
    """Divide the complete rows, or else set all of them against all those of `test`.

    All devices' rows at one time fall on the same side.
    """
    rows = campaign.complete
    if test is not None:
        return Trial(model, split, campaign, rows, test, test.complete)
    if split not in SPLITS:
        raise InputError(f"`split` {split!r} is not one of {', '.join(SPLITS)}.")
    times = campaign.times[rows]
    order = times.unique().to_numpy()
    if split == "random":
        order = np.random.default_rng(0).permutation(order)
    runs = np.array_split(order, BLOCKS if split == "blocks" else 1)
    training = times.isin(np.concatenate([run[: int(share * len(run))] for run in runs]))
    return Trial(model, split, campaign, rows[training], campaign, rows[~training])


def held_out(calibrator: Calibrator, campaign: Campaign, rows: np.ndarray) -> pd.DataFrame:
    """The `reference` and the `estimate` at these positions, by device and time."""
    table = campaign.reference.iloc[rows].to_frame("reference")
    return table.assign(estimate=calibrator.at(campaign.inputs, rows))


def train(
    campaign: Campaign, model: str, rows: np.ndarray, beside: np.ndarray | None = None
) -> Calibrator:
    """Fit a model of the catalogue on the complete rows at these positions.

    Several devices are levelled first, from the rows `beside`: by default the same ones, and not
    at all if there are none. Devices that stand side by side then get Malings' general model,
    fitted to their median signal. Devices at different sites are pooled.
    """
    rows = np.sort(rows)
    try:
        features, estimator = MODELS[model].design(campaign)
        levelling = None
        if not isinstance(estimator, Alphasense | Unchanged):
            together = campaign.take(rows if beside is None else beside)
            levelling = _levelling(together, features.columns)
        calibrator = Calibrator(features, estimator, levelling)
        table = np.c_[calibrator.matrix(campaign.inputs), campaign.reference][rows]
        if campaign.side_by_side:
            table = pd.DataFrame(table).groupby(campaign.times[rows]).median().to_numpy()
        estimator.fit(table[:, :-1], table[:, -1])
    except InputError as error:
        raise InputError(f"The model {model} does not suit this data: {error}.") from None
    return calibrator


def _levelling(campaign: Campaign, columns: list[str]) -> Levelling | None:
    """Learn it from rows that are all complete, for these inputs. None where it would not help."""
    signals = sensor_columns(columns, campaign.roles)
    weather = [name for name in columns if name not in signals]
    particles = campaign.pollutant in PARTICLES
    # A gas cell's offset cannot be told from the weather and the other gases of its own site.
    if len(campaign.ids) < 2 or not signals or not (campaign.side_by_side or particles):
        return None
    levelling = Levelling(signals, weather)
    raw = level = campaign.inputs[columns]
    own = raw[signals].to_numpy()
    for _ in range(ROUNDS):
        typical = _typical(campaign, level[signals])
        for device, rows in raw.groupby(level="device").indices.items():
            if len(rows) >= FEWEST_ROWS:
                line = _line(typical[rows], own[rows])
                levelling.offsets[device], levelling.gains[device] = line
        level = levelling.apply(raw)
    if not campaign.side_by_side:
        truth = campaign.reference.to_numpy()
        before, after = (residuals(each.to_numpy(), truth).std() for each in (raw, level))
        return levelling if after < CLEAR_GAIN * before else None
    # Optical counters read zero in clean air, so a new one has no offset to find.
    if particles:
        return levelling
    slopes = least_squares(level[weather], level[signals])[1:]
    rest = level[signals] - level[weather].to_numpy() @ slopes
    return replace(levelling, slopes=slopes, baseline=np.quantile(rest, CLEAN_AIR, axis=0))


def _typical(campaign: Campaign, signals: pd.DataFrame) -> np.ndarray:
    """For each row, the devices' median; or if they stood apart, the reference in their terms."""
    if campaign.side_by_side:
        return signals.groupby(level="time").transform("median").to_numpy()
    return np.outer(campaign.reference, signals.mean() / campaign.reference.mean())


def _line(typical: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and gains that take each typical signal to a device's own."""
    ranges = np.ptp(np.percentile([own, typical], RANGE, axis=1), axis=0)
    with np.errstate(all="ignore"):
        correlation = np.corrcoef(*stats.rankdata([own.T, typical.T], axis=2)).diagonal(len(own.T))
        follows = (correlation > LEAST_CORRELATION) & ranges.all(axis=0)
        gains = np.where(follows, ranges[0] / ranges[1], 1)
    return np.median(own - gains * typical, axis=0), gains
