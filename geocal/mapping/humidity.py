"""Published corrections that can be applied to sensors before they are calibrated."""

import numpy as np
from numpy.typing import ArrayLike

# Particle density relative to water.
PARTICLE_DENSITY = 1.65
# Cheap hygrometers stick at the top of their range once they have been wet.
PINNED_RH = 99
# The growth factor runs away near saturation, where a hygrometer's error is a few percent.
HIGHEST_GROWTH_RH = 95
TYPICAL_RH = 50


def trusted_rh(rh: ArrayLike) -> np.ndarray:
    """One hour's humidities, with missing and pinned ones replaced by the median of the rest.

    >>> trusted_rh([60, 100, 70, np.nan])
    array([60., 65., 70., 65.])
    """
    rh = np.asarray(rh, dtype=float)
    trusted = (rh > 0) & (rh < PINNED_RH)
    return np.where(trusted, rh, np.median(rh[trusted]) if trusted.any() else TYPICAL_RH)


def epa_purpleair(value: ArrayLike, rh: ArrayLike) -> np.ndarray:
    """The US EPA's correction of PurpleAir's `pm2.5_atm`, as on the Fire and Smoke Map.

    Give it one hour's readings at a time: see `trusted_rh`. [µg/m³, %]

    >>> epa_purpleair([10, 40, 400], [50, 50, 50]).round(2)
    array([  6.68,  27.64, 420.41])
    """
    x = np.asarray(value, dtype=float)
    ambient = np.interp(x, [30, 50], [0.524, 0.786]) * x - 0.0862 * trusted_rh(rh) + 5.75
    smoke = 2.966 + 0.69 * x + 0.000884 * x**2
    smokiness = np.interp(x, [210, 260], [0, 1])
    return np.maximum((1 - smokiness) * ambient + smokiness * smoke, 0)


def kohler(value: ArrayLike, rh: ArrayLike, kappa: float = 0.4) -> np.ndarray:
    """Remove the water that particles take up, by κ-Köhler theory (Crilley et al. 2018).

    Give it one hour's readings at a time: see `trusted_rh`. [µg/m³, %]

    >>> kohler([19.697], [80]).round(2)
    array([10.])
    """
    activity = np.minimum(trusted_rh(rh), HIGHEST_GROWTH_RH) / 100
    growth = 1 + kappa / PARTICLE_DENSITY * activity / (1 - activity)
    return np.asarray(value, dtype=float) / growth
