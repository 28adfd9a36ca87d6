"""Learning a Gaussian process's variances and slopes from its readings.

The variances maximise the likelihood times a log-normal prior, by Fisher scoring with the average
information (Gilmour, Thompson and Cullis 1995). Each patch's own readings count as an independent
sample, so the cost does not grow with the network.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from geocal.mapping.spatial.covariance import Places
from geocal.mapping.spatial.gaussian_process import cholesky, whitening
from geocal.mapping.spatial.patches import MOST_READINGS, Patches

# Enough readings to learn a few numbers from.
MOST_PATCHES = 10
# The scoring converges in about this many steps, if each changes a log variance by at most so much.
STEPS, LONGEST_STEP = 3, 1.5
# Evidence is clear when it puts a slope this many standard errors from its prior mean.
CLEAR_EVIDENCE = 2.5


@dataclass(frozen=True)
class Evidence:
    """A Gaussian likelihood or prior of some parameters. Independent ones are added."""

    precision: np.ndarray
    shift: np.ndarray

    @classmethod
    def prior(cls, mean: np.ndarray, sd: np.ndarray | float) -> Self:
        precision = np.ones(len(mean)) / np.square(sd)
        return cls(np.diag(precision), precision * mean)

    @classmethod
    def none(cls, count: int) -> Self:
        return cls(np.zeros((count, count)), np.zeros(count))

    @classmethod
    def total(cls, parts: Sequence[Self], weights: np.ndarray) -> Self:
        """The weighted sum of several."""
        precisions, shifts = [each.precision for each in parts], [each.shift for each in parts]
        return cls(np.tensordot(weights, precisions, 1), weights @ np.array(shifts))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.precision + other.precision, self.shift + other.shift)

    @property
    def mean(self) -> np.ndarray:
        return np.linalg.solve(self.precision, self.shift)

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(np.linalg.inv(self.precision).diagonal())


class Prior(NamedTuple):
    """What is expected of a slope before the readings are seen.

    Attributes
    ----------
    mean, sd : float
        Its mean and standard deviation.
    widest : float
        Clear evidence against the prior widens `sd` up to this.
    """

    mean: float
    sd: float
    widest: float = 0


def slope_posterior(priors: Sequence[Prior], likelihood: Evidence) -> Evidence:
    """The posterior of some slopes. Widening a prior stands in for giving it heavy tails."""
    mean, sd, widest = np.reshape(priors, (-1, len(Prior._fields))).T
    widest = np.maximum(widest, sd)
    generous = Evidence.prior(mean, widest) + likelihood
    beyond = np.maximum((generous.mean - mean) ** 2 - (CLEAR_EVIDENCE * generous.sd) ** 2, 0)
    return Evidence.prior(mean, np.minimum(np.sqrt(sd**2 + beyond), widest)) + likelihood


class Sample(NamedTuple):
    """Draws of values = regressors @ slopes + process + noise.

    Attributes
    ----------
    values : numpy.ndarray
        Shaped (readings, draws).
    regressors : numpy.ndarray
        Shaped (readings, draws, slopes).
    worth : numpy.ndarray
        How much each draw counts; 1 if it is independent of the others.
    noise : numpy.ndarray
        Each reading's noise variance, as a multiple of the one that is learnt.
    """

    values: np.ndarray
    regressors: np.ndarray
    worth: np.ndarray
    noise: np.ndarray


class Learnt(NamedTuple):
    """The likelihoods of the log variances and of the slopes, and each reading's `inflation`."""

    of_variances: Evidence
    of_slopes: Evidence
    inflation: np.ndarray


def inflation_for(surprise: np.ndarray, degrees: float) -> np.ndarray:
    """The factor on the noise of a reading whose squared error is `surprise` times its variance.

    This is the reciprocal of the weight that Student's t gives (Lange, Little and Taylor 1989),
    but never below 1.
    """
    return np.maximum((degrees + surprise) / (degrees + 1), 1)


def learn(
    places: Places,
    sample: Sample,
    patches: Patches,
    variance_prior: Evidence,
    slope_priors: Sequence[Prior],
    inflation: np.ndarray,
    degrees: float,
) -> Learnt:
    """What some readings say about the variances and the slopes.

    Parameters
    ----------
    places : Places
        Its first terms are multiplied by the variances that are learnt. Any others are fixed.
    variance_prior : Evidence
        Of the logarithms of those variances, and last of the noise's.
    inflation : numpy.ndarray
        A first guess of each reading's factor on its noise.
    degrees : float
        Of freedom of the noise's t distribution.
    """
    groups = _groups(patches)
    components = [places.rows(rows).components() for rows in groups]
    log_variances, slopes = variance_prior.mean, np.array([prior.mean for prior in slope_priors])
    inflation = inflation.copy()
    for _ in range(STEPS):
        of_variances, of_slopes = Evidence.none(len(log_variances)), Evidence.none(len(slopes))
        for rows, parts in zip(groups, components, strict=True):
            own = Sample(
                sample.values[rows], sample.regressors[rows], sample.worth, sample.noise[rows]
            )
            step = _score(parts, own, log_variances, slopes, inflation[rows], degrees)
            of_variances += step.of_variances
            of_slopes += step.of_slopes
            inflation[rows] = step.inflation
        change = (variance_prior + of_variances).mean - log_variances
        log_variances = log_variances + change.clip(-LONGEST_STEP, LONGEST_STEP)
        slopes = slope_posterior(slope_priors, of_slopes).mean
    # So that the prior and the likelihood give the variances that the steps have reached.
    shift = (variance_prior + of_variances).precision @ log_variances - variance_prior.shift
    return Learnt(Evidence(of_variances.precision, shift), of_slopes, inflation)


def _groups(patches: Patches) -> list[np.ndarray]:
    """Some patches' own readings, and a sample from all the patches for the long ranges."""
    own = [patch.own for patch in patches.all if len(patch.own)]
    if len(own) > 1:
        everything = np.concatenate(own)
        spread = everything[:: math.ceil(len(everything) / MOST_READINGS)]
        own = [spread, *own[:: math.ceil(len(own) / MOST_PATCHES)]]
    return [rows for rows in own if len(rows) > 1]


def _score(
    components: np.ndarray,
    sample: Sample,
    log_variances: np.ndarray,
    slopes: np.ndarray,
    inflation: np.ndarray,
    degrees: float,
) -> Learnt:
    """The quadratic approximation of one group's log-likelihood, around the present values."""
    variances, usual_noise = np.exp(log_variances[:-1]), np.exp(log_variances[-1]) * sample.noise
    learnt, count = components[: len(variances)], len(inflation)
    factors = np.concatenate([variances, np.ones(len(components) - len(variances))])
    noise = usual_noise * inflation
    covariance = (factors @ components.reshape(len(factors), -1)).reshape(count, count)
    white = whitening(cholesky(covariance + np.diag(noise)))
    precision = white.T @ white
    root_worth = np.sqrt(sample.worth)
    weights = precision @ (sample.values - sample.regressors @ slopes) * root_worth

    # Each term's share of the residuals, shaped (variances, readings, draws).
    pulls = np.concatenate(
        [variances[:, None, None] * (learnt @ weights), [noise[:, None] * weights]]
    )
    traces = variances * (learnt.reshape(len(variances), -1) @ precision.ravel())
    traces = np.append(traces, noise @ precision.diagonal())
    score = (pulls.reshape(len(pulls), -1) @ weights.ravel() - traces * sample.worth.sum()) / 2
    whitened = (white @ pulls).reshape(len(pulls), -1)
    # The second part keeps a step from overshooting where a variance is far too large.
    information = whitened @ whitened.T / 2 + np.diag(np.maximum(-score, 0))

    regressors = white @ (sample.regressors * root_worth[:, None]).reshape(count, -1)
    regressors = regressors.reshape(weights.size, len(slopes))
    values = (white @ sample.values * root_worth).ravel()

    squared_error = (weights**2).sum(axis=1) / sample.worth.sum() / precision.diagonal() ** 2
    usual_variance = 1 / precision.diagonal() - noise + usual_noise
    return Learnt(
        Evidence(information, information @ log_variances + score),
        Evidence(regressors.T @ regressors, regressors.T @ values),
        inflation_for(squared_error / usual_variance, degrees),
    )
