"""The quick part of the reproduction. benchmarks/colocation.py has the rest."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from geocal.colocation import cleaning, compare, load_model, read_campaign, standards
from geocal.colocation.training import Trial, trial_of
from geocal.settings import FileOptions

SATVAM_INPUTS = ["Temp(C)", "RH(%)", "no2op1(mV)", "no2op2(mV)", "o3op1(mV)", "o3op2(mV)"]


@pytest.fixture
def data(shared):
    return shared / "data/colocation"


def test_the_epas_example_statistics(data):
    campaign = read_campaign(
        data / "epa-toucan/toco_toucan_RT01_raw.csv.gz",
        reference="PM2.5-88101",
        inputs=["PM2.5"],
        reference_file=data / "epa-toucan/airnowtech_example_reference_data.csv.gz",
        reference_options=FileOptions(columns={"flag": "QC Code"}),
    )
    found = standards.epa_statistics(campaign.columns.dropna().iloc[:, ::-1])
    published = {"n": 706, "slope": 0.82, "intercept": -1.66, "pearson_r2": 0.52, "rmse": 3.53}
    assert {key: found[key] for key in published} == approx(published, abs=0.005)


def test_empas_clock_offset_and_what_auto_gains(data):
    campaign = read_campaign(
        data / "empa/AIRCUBES_ID_9.csv.gz",
        time="date",
        reference="NO2_ppb",
        inputs=["NO_00", "NO2_00", "T_01", "RH_01"],
        reference_file=data / "empa/HAEref_2nd_period.csv.gz",
    )
    assert "10 min later" in campaign.notes[0]
    auto, line = (trial_of(campaign, model).scores for model in ("auto", "linear"))
    assert auto["rmse"] < 0.75 * line["rmse"]


@pytest.mark.parametrize(("end", "verdict"), [("03-15", "not judged"), ("03-22", "fail")])
def test_two_weeks_of_empa_earn_no_pass(data, end, verdict):
    sensor = pd.read_csv(data / "empa/AIRCUBES_ID_9.csv.gz").query(
        f"'2020-03-01' <= date < '2020-{end}'"
    )
    campaign = read_campaign(
        sensor,
        time="date",
        reference="NO2_ppb",
        inputs=["NO_00", "NO2_00", "T_01", "RH_01"],
        reference_file=data / "empa/HAEref_2nd_period.csv.gz",
        offset="10min",
    )
    assert compare(campaign, ["auto"]).table.eu[0] == verdict


def test_the_epas_example_is_too_clean_for_the_eu_whatever_zone_is_given(data):
    def objective(timezone):
        campaign = read_campaign(
            data / "epa-toucan/toco_toucan_RT01_raw.csv.gz",
            reference="PM2.5-88101",
            inputs=["PM2.5", "TEMP", "RH"],
            reference_file=data / "epa-toucan/airnowtech_example_reference_data.csv.gz",
            options=FileOptions(timezone=timezone),
            reference_options=FileOptions(columns={"flag": "QC Code"}),
        )
        return compare(campaign, ["auto"]).results["auto"]["eu_objectives"][0]

    assert objective("Etc/GMT+5") == objective(None)
    assert objective(None)["verdict"] == "not judged"


def test_sahus_least_squares_from_june_to_october(data):
    def month(name):
        campaign = read_campaign(
            data / f"satvam/DD1_{name}.csv.gz",
            reference="Ref. O3(ppb)",
            inputs=SATVAM_INPUTS,
            options=FileOptions(columns={"flag": "Valid"}, valid=("1",)),
        )
        assert len(cleaning.within(campaign, cleaning.sahu_ranges(campaign)).notes) == 0
        orders = pd.read_csv(data / f"satvam/DD1_{name}_splits.csv.gz").to_numpy().T
        return campaign, np.split(campaign.complete[orders], [int(0.7 * orders.shape[1])], axis=1)

    (june, (training, _)), (october, (_, tests)) = month("Jun"), month("Oct")
    r2 = [
        Trial("linear", "random", june, rows, october, test).scores["r2"]
        for rows, test in zip(training, tests, strict=True)
    ]
    assert np.mean(r2) == approx(0.729, abs=0.002)


def test_the_uci_file_needs_no_further_flags(data, colocate):
    inputs = "PT08.S1(CO),PT08.S2(NMHC),PT08.S3(NOx),PT08.S4(NO2),PT08.S5(O3),T,RH"
    source = data / "uci/AirQualityUCI.csv.gz"
    flags = ["--time", "Date", "--reference", "CO(GT)", "--inputs", inputs, "--model", "linear"]
    colocate("fit", source, *flags, "--out", "model")
    about = load_model("model").description
    assert (about.rows, about.step_s, about.scores["rmse"]) == approx((7344, 3600, 0.605), abs=1e-3)
    assert "8,991 of 9,357" in colocate("apply", "model", source, "--out", "out.csv").output
