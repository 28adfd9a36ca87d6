import numpy as np
import pandas as pd

from geocal.colocation import Campaign, simulate_colocation

INPUTS = ["no2_mv", "o3_mv", "temperature", "rh"]
FLAGS = ["--time", "time", "--reference", "no2_ppb", "--inputs", ",".join(INPUTS)]
CELLS = {"no2": (225, 212, 236, 216, 0.282), "o3": (232, 245, 241, 252, 0.331)}


def campaign_of(table, **given):
    columns = {"time": "time", "reference": "no2_ppb", "inputs": INPUTS, "id": "id"}
    return Campaign.from_table(table, **columns | given)


def with_every_role(gas, days=6):
    """A table with an input for every role, and its campaign for a reference called `gas`."""
    table = simulate_colocation(days).rename(columns={"no2_ppb": f"{gas}_ppb"})
    extra = ["no2_aux", "o3_aux", "co", "no", "pm25", "pm10", "ref_o3", "AH", "WS", "WD"]
    table[extra] = np.random.default_rng(1).uniform(5, 50, (len(table), len(extra))).round(1)
    return table, campaign_of(table, reference=f"{gas}_ppb", inputs=INPUTS + extra, cells=CELLS)


def rmse(estimate, truth):
    return float(np.sqrt(np.mean((np.asarray(estimate) - np.asarray(truth)) ** 2)))


def hourly(**columns):
    table = pd.DataFrame(columns)
    return table.assign(time=pd.date_range("2025", periods=len(table), freq="h"))
