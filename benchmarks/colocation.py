"""Reproduce the figures in docs/accuracy.md, on the campaigns in the folder named by GEOCAL_DATA.

python benchmarks/colocation.py [auto] [short] [sahu] [epa] [shared] [months]
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from geocal.cli import app
from geocal.colocation import (
    Campaign,
    cleaning,
    read_campaign,
    standards,
    studies,
)
from geocal.colocation.training import Trial, trial_of
from geocal.mapping.metrics import scores
from geocal.settings import FileOptions

DATA = Path(os.environ["GEOCAL_DATA"]) / "data/colocation"
EMPA_INPUTS = ("NO_00", "NO2_00", "T_01", "RH_01")
SATVAM_INPUTS = ["Temp(C)", "RH(%)", "no2op1(mV)", "no2op2(mV)", "o3op1(mV)", "o3op2(mV)"]
UCI_INPUTS = ["PT08.S1(CO)", "PT08.S2(NMHC)", "PT08.S3(NOx)", "PT08.S4(NO2)", "PT08.S5(O3)"]
SATVAM_CASES = [(month, gas) for month in ("Jun", "Oct") for gas in ("O3", "NO2")]
# Sahu et al. (2021), tables 4 and 6.
PUBLISHED = dict(zip(SATVAM_CASES, (0.923, 0.819, 0.990, 0.977), strict=True))
PUBLISHED_TRANSFER = {"O3": 0.729, "NO2": 0.219}
# The days on which the short co-locations start.
WEEKS = {
    "Empa NO2 9": (0, 40),
    "Empa NO2 12": (20, 60),
    "UCI CO": (0, 100, 200, 300),
    "UCI NO2": (50, 150, 250, 330),
    "SATVAM Jun O3": (0, 14),
    "SATVAM Jun NO2": (0, 14),
}


@cache
def empa(gas: str, inputs: tuple[str, ...] = EMPA_INPUTS) -> Campaign:
    """Four devices, without the malfunctions that the authors marked."""
    campaign = read_campaign(
        DATA / "empa/AIRCUBES*",
        time="date",
        reference=f"{gas}_ppb",
        inputs=inputs,
        reference_file=DATA / "empa/HAEref_2nd_period.csv.gz",
    )
    marked = pd.read_csv(DATA / "empa/filtering_2nd_period.csv", parse_dates=["start", "end"])
    for sensor, start, end in marked.itertuples(index=False):
        campaign = cleaning.without_period(campaign, start, end, f"AIRCUBES_ID_{sensor[2:]}")
    return campaign


@cache
def satvam(month: str, gas: str) -> Campaign:
    """Only the rows that the authors call valid."""
    campaign = read_campaign(
        DATA / f"satvam/DD1_{month}.csv.gz",
        reference=f"Ref. {gas}(ppb)",
        inputs=SATVAM_INPUTS,
        options=FileOptions(columns={"flag": "Valid"}, valid=("1",)),
    )
    return campaign.take(campaign.complete)


def uci(gas: str) -> Campaign:
    inputs = [*UCI_INPUTS, "T", "RH"]
    return read_campaign(DATA / "uci/*.gz", reference=f"{gas}(GT)", inputs=inputs)


@cache
def toucan(reference: str, *inputs: str) -> Campaign:
    return read_campaign(
        DATA / "epa-toucan/toco*",
        reference=reference,
        inputs=inputs,
        reference_file=DATA / "epa-toucan/airnow*",
        reference_options=FileOptions(columns={"flag": "QC Code"}),
        offset="5h",  # The sensors keep UTC-5, and the reference is read in UTC.
    )


def each_device(name: str, campaign: Campaign, ids: list[str]) -> Iterator[tuple[str, Campaign]]:
    for id in ids:
        short = id.removeprefix("AIRCUBES_ID_").removeprefix("toco_toucan_").removesuffix("_raw")
        yield f"{name} {short}", campaign.take(campaign.devices == id)


def cases() -> dict[str, list[tuple[str, Campaign]]]:
    """The ten main cases, others in view while `auto` was designed, and ones that were not."""
    purpleair = read_campaign(
        DATA / "purpleair-daily/*.gz",
        time="DAILY",
        reference="conc",
        inputs=["A_B_Avg", "temp_Celsius", "humidity_a"],
    )
    longest = list(pd.Series(purpleair.devices).value_counts().index[:8])
    second_cells = "NO_01", "NO2_01", "T_01", "RH_01"
    pm = toucan("PM2.5-88101", "PM2.5", "TEMP", "RH")
    o3, no2 = (toucan(gas, "O3", "NO2", "TEMP", "RH") for gas in ("O3", "NO2"))
    units = empa("NO2").ids
    return {
        "main": [
            *each_device("Empa NO2", empa("NO2"), units),
            *((f"SATVAM {month} {gas}", satvam(month, gas)) for month, gas in SATVAM_CASES),
            *((f"UCI {gas}", uci(gas)) for gas in ("CO", "NO2")),
        ],
        "further": [
            *each_device("Empa NO", empa("NO"), units[1::2]),
            ("UCI NOx", uci("NOx")),
            *each_device("EPA PM2.5", pm, pm.ids[:2]),
            *each_device("EPA O3", o3, o3.ids[:2]),
            *each_device("EPA NO2", no2, no2.ids[:1]),
            *each_device("PurpleAir", purpleair, longest[:3]),
        ],
        "unseen": [
            *each_device("Empa NO2, second cells", empa("NO2", second_cells), units),
            *each_device("Empa NO, second cells", empa("NO", second_cells), units[::2]),
            *each_device("EPA PM2.5", pm, pm.ids[2:]),
            *each_device("EPA O3", o3, o3.ids[2:]),
            *each_device("EPA NO2", no2, no2.ids[1:]),
            *each_device("PurpleAir", purpleair, longest[3:]),
        ],
    }


def through_files(campaign: Campaign, cut: int | None = None) -> dict[str, float]:
    """`fit` on a file of the first 70% and `apply` to one of the rest, against least squares."""
    table = campaign.columns.dropna().droplevel("device")
    cut = cut or int(0.7 * len(table))
    early, late = table[:cut], table[cut:]
    inputs, reference = list(campaign.inputs), campaign.reference.name
    with tempfile.TemporaryDirectory() as folder:
        first, rest, model, out = (f"{folder}/{n}" for n in ("a.csv", "b.csv", "model", "c.csv"))
        early.to_csv(first)
        late[inputs].to_csv(rest)
        columns = ["--time", "time", "--reference", reference, "--inputs", ",".join(inputs)]
        with Path(os.devnull).open("w") as sink, redirect_stdout(sink):
            app(["colocate", "fit", first, *columns, "--out", model], standalone_mode=False)
            app(["colocate", "apply", model, rest, "--out", out], standalone_mode=False)
        found = pd.read_csv(out).set_axis(late.index)
    line = np.linalg.lstsq(early[inputs].assign(one=1), early[reference])[0]
    plain = scores(late[reference], late[inputs].assign(one=1) @ line)["rmse"]
    auto = scores(late[reference], found["calibrated"])["rmse"]
    lower, upper, truth = found["calibrated_lower"], found["calibrated_upper"], late[reference]
    # Gneiting and Raftery's interval score: the width, and 2 / 0.1 times any miss.
    score = upper - lower + 20 * abs(truth - truth.clip(lower, upper))
    return {
        "least squares": plain,
        "auto": auto,
        "ratio": auto / plain,
        "coverage": truth.between(lower, upper).mean(),
        "interval score": score.mean(),
    }


def show_cases(found: dict[str, dict[str, float]], group: str) -> None:
    table = pd.DataFrame(found).T
    ratio, coverage = table["ratio"], table["coverage"]
    show(table, f"{group}: geometric mean {np.exp(np.log(ratio).mean()):.3f}, worst "
         f"{ratio.max():.3f}; coverage: mean {coverage.mean():.3f}, median "
         f"{coverage.median():.3f}, least {coverage.min():.3f}; mean interval score "
         f"{table['interval score'].mean():.1f}")  # fmt: skip


def auto() -> None:
    """Forward RMSE of `auto` against least squares, and the coverage of its 90% interval."""
    for group, campaigns in cases().items():
        show_cases({name: through_files(each) for name, each in campaigns}, group)


def short() -> None:
    """The same after a co-location of one week, over the four weeks that follow it."""
    main, found = dict(cases()["main"]), {}
    for name, starts in WEEKS.items():
        campaign = main[name].take(main[name].complete)
        for start in starts:
            day = (campaign.times - campaign.times[0]).days - start
            weeks = campaign.take((day >= 0) & (day < 35))
            found[f"{name}, day {start}"] = through_files(weeks, ((day >= 0) & (day < 7)).sum())
    show_cases(found, "one week")


class Rows(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def authors_splits(month: str) -> list[Rows]:
    orders = pd.read_csv(DATA / f"satvam/DD1_{month}_splits.csv.gz").to_numpy().T
    return [Rows(*np.split(order, [int(0.7 * len(order))])) for order in orders]


def r2(campaign: Campaign, model: str, rows: Rows, tested: Campaign | None = None) -> float:
    return Trial(model, "random", campaign, rows.train, tested or campaign, rows.test).scores["r2"]


def sahu() -> None:
    """R² on the authors' ten random splits, with the forward R² beside it."""
    rows = {}
    for month, gas in SATVAM_CASES:
        campaign = satvam(month, gas)
        rows[f"{month} {gas}"] = {"published": PUBLISHED[month, gas]}
        for model in "knn-d-ml", "linear":
            random = [r2(campaign, model, each) for each in authors_splits(month)]
            rows[f"{month} {gas}"][model] = np.mean(random)
            rows[f"{month} {gas}"][f"{model} forward"] = trial_of(campaign, model).scores["r2"]
        rows[f"{month} {gas}"]["auto forward"] = trial_of(campaign, "auto").scores["r2"]
    show(pd.DataFrame(rows).T, "Sahu's table 4")
    splits = zip(authors_splits("Jun"), authors_splits("Oct"), strict=True)
    across = [Rows(june.train, october.test) for june, october in splits]
    rows = {}
    for gas, published in PUBLISHED_TRANSFER.items():
        june, october = satvam("Jun", gas), satvam("Oct", gas)
        linear = np.mean([r2(june, "linear", each, october) for each in across])
        whole = r2(june, "auto", Rows(june.complete, october.complete), october)
        rows[gas] = {"published": published, "linear": linear, "auto, all rows": whole}
    show(pd.DataFrame(rows).T, "Sahu's table 6: June to October")


def epa() -> None:
    """The raw PM2.5 sensors against the reference, beside the EPA's own statistics."""
    campaign = toucan("PM2.5-88101", "PM2.5")
    pairs = campaign.columns.dropna().iloc[:, ::-1]
    found = {id: standards.epa_statistics(rows) for id, rows in pairs.groupby(level="device")}
    show(pd.DataFrame(found).T, "geocal, hourly")
    published = pd.read_csv(DATA / "epa-toucan/stats_df_v2.csv", index_col="Sensor_Serial")[:3]
    show(published[["N", "Slope", "Intercept", "R$^2$", "Sensor RMSE"]], "EPA, hourly")


def shared() -> None:
    """Individual, best and general models on Empa's four devices."""
    print(*empa("NO2").notes[:1])
    for model, kind in ("quadratic", "blocks"), ("quadratic", "forward"), ("auto", "forward"):
        table = studies.shared_models(empa("NO2"), model, kind)
        medians = table.groupby("approach", sort=False)[["rmse", "r2", "r"]].median()
        show(medians, f"Empa NO2, {model}, {kind}: median over devices")


def months() -> None:
    """van Ratingen's model 5 on UCI's NO2, by how many months lie between training and test."""
    table = studies.transfer(trial_of(uci("NO2"), "ratingen-5"))
    place = list(table["tested"].unique()).index
    apart = abs(table["trained"].map(place) - table["tested"].map(place))
    show(table.groupby(apart)[["r2", "rmse"]].median().loc[[0, 1, 2, 3, 6, 9]], "Months apart")


def show(table: pd.DataFrame, title: str) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (auto, short, sahu, epa, shared, months)}
    for name in sys.argv[1:] or parts:
        parts[name]()
