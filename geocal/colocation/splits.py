"""Which rows train and which test. Only `forward` tells how a model will do after deployment."""

from typing import NamedTuple

import numpy as np

from geocal.colocation.campaign import Campaign
from geocal.errors import InputError

TRAINING_SHARE = 0.7
SPLITS = {
    "forward": "forward in time: trained on the first 70%, tested on the rest",
    "blocks": "Malings' eight blocks, the first 70% of each training: flatters later use",
    "random": "a random 70% training, as by Sahu: flatters later use",
}


class Split(NamedTuple):
    """Positions of rows in a campaign, in order of time."""

    train: np.ndarray
    test: np.ndarray


class Holdout(NamedTuple):
    """Rows to train on, and rows of the same campaign or of another to test on."""

    campaign: Campaign
    train: np.ndarray
    tested: Campaign
    test: np.ndarray


def hold_out(campaign: Campaign, kind: str = "forward", test: Campaign | None = None) -> Holdout:
    """A split of the campaign, or else all of it against all of `test`."""
    if test is not None:
        return Holdout(campaign, campaign.complete, test, test.complete)
    rows = split(campaign, kind)
    return Holdout(campaign, rows.train, campaign, rows.test)


def split(
    campaign: Campaign, kind: str = "forward", share: float = TRAINING_SHARE, seed: int = 0
) -> Split:
    """Divide the complete rows. All devices' rows at one time fall on the same side."""
    rows = campaign.complete
    times, moment = np.unique(campaign.times[rows], return_inverse=True)
    order = np.arange(len(times))
    if kind == "forward":
        runs = [order]
    elif kind == "blocks":
        runs = np.array_split(order, 8)
    elif kind == "random":
        runs = [np.random.default_rng(seed).permutation(order)]
    else:
        raise InputError(f"`split` {kind!r} is not one of {', '.join(SPLITS)}.")
    training = np.isin(moment, np.concatenate([run[: int(share * len(run))] for run in runs]))
    return Split(rows[training], rows[~training])
