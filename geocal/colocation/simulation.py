"""A simulated co-location with known truth, for examples and tests."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from geocal.times import HOUR


def simulate_colocation(
    days: float = 42, devices: int = 1, step: str = "1h", seed: int = 0
) -> pd.DataFrame:
    """Simulated NO₂ cells beside a reference instrument, as spring warms.

    Each cell has its own zero and gain, a baseline that curves with temperature, a response to
    O₃, and a response to changes in humidity that takes hours to fade.

    Parameters
    ----------
    days : float
        How long the co-location lasts, from 1 March 2025.
    devices : int
        How many stand side by side.
    step : str
        The time between readings.
    seed : int
        The same seed gives the same table.

    Returns
    -------
    DataFrame
        `time`, `id`, the reference `no2_ppb`, and the device's `no2_mv`, `o3_mv`,
        `temperature` [°C] and `rh` [%].

    Examples
    --------
    >>> simulate_colocation(days=2, devices=3).shape
    (144, 7)
    """
    random = np.random.default_rng(seed)
    step_h = pd.Timedelta(step) / HOUR
    times = pd.date_range("2025-03-01", periods=int(24 * days / step_h), freq=step)
    hours = np.arange(len(times)) * step_h

    def weather(lasting_h: float) -> np.ndarray:
        """Noise of unit variance that takes `lasting_h` to forget."""
        kept = np.exp(-step_h / lasting_h)
        return lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=len(hours)))

    afternoon = np.cos(2 * np.pi * (hours - 15) / 24)
    rush_hours = np.cos(4 * np.pi * (hours - 8) / 24)
    temperature = 9 + hours / 200 + 5 * afternoon + 3 * weather(48)
    rh = np.clip(68 - 14 * afternoon + 10 * weather(8), 15, 100)
    no2 = 16 * np.exp(0.3 * rush_hours + 0.35 * weather(24) + 0.25 * weather(1))
    o3 = np.maximum(32 + 10 * afternoon - 0.5 * no2 + 7 * weather(12), 0)
    wetting = rh - pd.Series(rh).ewm(halflife=3 / step_h).mean().to_numpy()
    baseline = 0.03 * (temperature - 8) ** 2 - 0.25 * wetting

    def device(number: int) -> pd.DataFrame:
        noise = random.normal(size=(4, len(hours)))
        gain = random.normal(0.5, 0.015)
        zero = random.normal(220, 5)
        columns = {
            "no2_ppb": no2,
            "no2_mv": zero + gain * (no2 + 0.15 * o3) + baseline + 0.5 * noise[0],
            "o3_mv": random.normal(240, 5) + 0.35 * (o3 + no2) + 0.5 * noise[1],
            "temperature": temperature + 0.1 * noise[2],
            "rh": np.minimum(rh + 0.5 * noise[3], 100),
        }
        labels = pd.DataFrame({"time": times, "id": f"unit-{number}"})
        return labels.join(pd.DataFrame(columns).round(2))

    return pd.concat(map(device, range(1, devices + 1)), ignore_index=True)
