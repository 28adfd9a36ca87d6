"""A permutation test for groups of neighbouring instruments that read above their surroundings.

It is a spatial scan statistic on capped departures. docs/aggregates.md describes it.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from geocal.mapping.intervals import MAD_TO_SD, NORMAL_QUANTILE
from geocal.neighbours import chunks, nearest
from geocal.period.intervals import weather_margin

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Each instrument, numbered 0, makes these groups with its neighbours, numbered from the nearest.
# The numbers are their prior odds: a source is less likely to pass over a neighbour.
GROUPS = {(0, 1, 2): 1, (0, 1, 3): 0.25, (0, 2, 3): 0.25, (*range(8),): 1, (*range(20),): 1}
REACH_M = 10_000
LARGEST_SHARE = 0.25
# An instrument is compared with a plane through this many around it.
SURROUNDING = 40
# The plane's slope is shrunk by this much, since it is noisy at the edge of a network.
RIDGE = 0.1
# A departure counts for at most this many standard deviations, so that one fault cannot make a
# finding. An instrument that departs further is a lead.
CAP = 3
# However well the instruments agree, the cap must leave room for an excess that matters.
LEAST_DEVIATION = 0.05
# The share of networks with no hotspot in which the test may find one.
FALSE_ALARMS = 0.05
PERMUTATIONS = 999
# An excess below this share is too small to act on, however sure.
LEAST_EXCESS = 0.1


class Group(NamedTuple):
    """Neighbouring instruments that stand above their surroundings.

    Attributes
    ----------
    members : numpy.ndarray
        The instruments' indices.
    contrast : numpy.ndarray
        Weights on all the instruments, which give the members' mean less their surroundings'.
    excess, margin : float
        The log of the middle member's ratio to its surroundings, and half its 90% interval.
    """

    members: np.ndarray
    contrast: np.ndarray
    excess: float
    margin: float


def scan(
    xy: np.ndarray, by_day: np.ndarray, day_weights: np.ndarray
) -> tuple[list[Group], np.ndarray]:
    """Test every group of neighbouring instruments against its surroundings.

    Parameters
    ----------
    xy : numpy.ndarray
        The instruments' positions, shaped (instruments, 2). [m]
    by_day : numpy.ndarray
        The logs of their daily levels, shaped (days, instruments), with no NaN.
    day_weights : numpy.ndarray
        Each day's concentration. A day counts by it, as it does in the period's mean.

    Returns
    -------
    groups : list of Group
        Those that pass, the surest first. No two share an instrument.
    alone : numpy.ndarray
        The departure of each instrument that is a lead, and 0 for the others.
    """
    level = np.average(by_day, axis=0, weights=day_weights)
    # The planes go through levels that are capped, so that no fault can tilt them.
    local = np.median(level[nearest(xy, xy, SURROUNDING // 2)[1]], axis=1)
    cap = CAP * _deviation(level - local)
    sound = level.clip(local - cap, local + cap)
    departure = level - _surroundings(xy, np.arange(len(xy))) @ sound
    deviation = _deviation(departure)
    candidates = _unlikely_groups(xy, (departure / deviation).clip(-CAP, CAP))
    alone = np.where(departure > CAP * deviation, departure, 0)

    # An excess is measured again, from surroundings that it has not raised.
    raised = [one for members in candidates for one in members if departure[one] > 0]
    around = _surroundings(xy, np.setdiff1d(range(len(xy)), raised))
    departure = level - around @ sound
    swings = (by_day - level) * day_weights[:, None] / day_weights.mean()
    weather = weather_margin(swings - swings @ around.T, FALSE_ALARMS)
    groups = []
    taken: set[int] = set()
    for members in candidates:
        excess = np.median(departure[members])
        # Neighbours share their weather, so their mean is no surer than one of them.
        luck = np.median(weather[members])
        if excess > max(luck, np.log1p(LEAST_EXCESS)) and taken.isdisjoint(members):
            taken.update(members)
            contrast = -around[members].mean(axis=0)
            contrast[members] += 1 / len(members)
            bias = NORMAL_QUANTILE * deviation * np.linalg.norm(contrast)
            groups.append(Group(members, contrast, excess, np.hypot(bias, luck)))
    return groups, alone


def _deviation(departures: np.ndarray) -> float:
    return max(MAD_TO_SD * np.median(abs(departures)), LEAST_DEVIATION)


def _surroundings(xy: np.ndarray, usable: np.ndarray) -> "csr_array":
    """Weights that give, at each instrument, a plane through the nearest of the `usable` ones.

    With a plane in place of a mean, a regional slope is no hotspot.
    """
    from scipy.sparse import csr_array

    index = usable[nearest(xy[usable], xy, SURROUNDING)[1]]
    middle = xy[index].mean(axis=1)
    offsets = xy[index] - middle[:, None]
    moments = offsets.mT @ offsets
    moments += (1 + RIDGE * np.linalg.trace(moments))[:, None, None] * np.eye(2)
    slope = offsets @ np.linalg.solve(moments, (xy - middle)[..., None])
    count = index.shape[1]
    starts = count * np.arange(len(xy) + 1)
    return csr_array((1 / count + slope.ravel(), index.ravel(), starts), (len(xy), len(xy)))


def _unlikely_groups(xy: np.ndarray, departures: np.ndarray) -> list[np.ndarray]:
    """The members of each group that chance does not explain, the surest first.

    Were the departures only the instruments' biases, any instrument could have had any of them.
    So a group must outscore the best group of nearly every shuffle.
    """
    kinds = [kind for kind in GROUPS if len(kind) <= LARGEST_SHARE * len(xy)]
    distance_m, index = nearest(xy, xy, max(map(max, kinds)) + 1)
    sums = np.array([np.isin(range(index.shape[1]), kind) / len(kind) ** 0.5 for kind in kinds])
    is_near = distance_m[:, [max(kind) for kind in kinds]] <= REACH_M
    priors = np.where(is_near, np.log([GROUPS[kind] for kind in kinds]), -np.inf)

    def scores(values: np.ndarray) -> np.ndarray:
        """Log odds that each group is raised, shaped (..., instruments, kinds)."""
        return (values[..., index] @ sums.T).clip(0) ** 2 / 2 + priors

    random = np.random.default_rng(0)
    shuffles = np.tile(departures.astype(np.float32), (PERMUTATIONS, 1))
    random.permuted(shuffles, axis=1, out=shuffles)
    best = [scores(shuffles[some]).max(axis=(1, 2)) for some in chunks(PERMUTATIONS, index.size)]
    found = scores(departures.astype(np.float32))
    passes = found > np.quantile(np.concatenate(best), 1 - FALSE_ALARMS, method="higher")
    passing = np.argwhere(passes)[np.argsort(-found[passes])]
    return [index[centre].take(kinds[kind]) for centre, kind in passing]
