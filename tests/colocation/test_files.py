import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from geocal.colocation import calibrate_files, cleaning, read_campaign, simulate_colocation
from geocal.colocation.alignment import duration, period_means
from geocal.colocation.campaign import refuse_idle_options
from geocal.colocation.rows import indexed, placeholders
from geocal.readings import read_readings
from geocal.settings import FileOptions
from tests.colocation.campaigns import INPUTS, campaign_of, hourly
from tests.refusals import refusal

FINE = simulate_colocation(12, step="10min")
SENSOR, REFERENCE = FINE[["time", *INPUTS]], FINE[["time", "no2_ppb"]]
HOURLY = REFERENCE.resample("h", on="time").mean().reset_index()


def read(data, reference_file=None, **given):
    columns = {"reference": "no2_ppb", "inputs": INPUTS}
    return read_campaign(data, reference_file=reference_file, **columns | given)


def later(table, by):
    return table.assign(time=table.time + pd.Timedelta(by))


@pytest.mark.parametrize("offset", ["0min", "10min", "-40min", "330min", "-8h"])
@pytest.mark.parametrize("reference", [REFERENCE, HOURLY], ids=["same rate", "hourly"])
def test_a_clock_offset_is_found_and_undone(reference, offset):
    campaign = read(SENSOR, later(reference, offset))
    assert_allclose(campaign.reference, reference.no2_ppb)
    assert any("stamped" in note for note in campaign.notes) == (offset != "0min")


@pytest.mark.parametrize("seed", range(3))
def test_no_offset_is_invented_for_a_sensor_that_shows_nothing(seed):
    noise = np.random.default_rng(seed).normal(size=(len(SENSOR), 4))
    campaign = read(SENSOR.assign(**dict(zip(INPUTS, noise.T, strict=True))), HOURLY)
    assert not any("stamped" in note for note in campaign.notes)


def test_a_given_offset_is_believed():
    assert_allclose(read(SENSOR, REFERENCE, offset="10min").reference[:-1], FINE.no2_ppb[1:])


def test_rates_are_matched_in_one_table_as_in_two():
    expected = SENSOR.resample("h", on="time").mean()
    for campaign in read(SENSOR, HOURLY), read(SENSOR.merge(HOURLY, how="left")):
        assert_allclose(campaign.inputs, expected)
    assert_allclose(read(FINE, average="1h").inputs, expected)


def test_a_mean_needs_three_quarters_of_its_period():
    table = pd.DataFrame({"x": 1.0, "time": pd.date_range("2025", periods=120, freq="min")})
    minutes = indexed(table, ["x"], "time", None)
    means = period_means(minutes.iloc[np.r_[0:45, 60:104]], pd.Timedelta("1h"))
    assert_allclose(means.x, [1, np.nan])


def test_inputs_can_come_from_the_reference_and_share_its_name():
    sensor = SENSOR.drop(columns="rh").rename(columns={"no2_mv": "no2_ppb"})
    campaign = read(sensor, REFERENCE.assign(rh=FINE.rh), inputs=["no2_ppb", "rh"])
    assert_allclose(campaign.columns, FINE[["no2_mv", "rh", "no2_ppb"]])
    assert (campaign.pollutant, campaign.unit) == ("no2", "ppb")


def test_files_are_devices_only_if_they_overlap(tmp_path):
    for name, rows in {"a": FINE[:900], "b": FINE[890:], "c": FINE[:800]}.items():
        rows.drop(columns="id").to_csv(tmp_path / f"{name}.csv", index=False)
    consecutive = read([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert (consecutive.ids, len(consecutive.complete)) == ([""], len(FINE))
    assert read([tmp_path / "a.csv", tmp_path / "c.csv"]).ids == ["a", "c"]


def test_an_id_that_numbers_the_rows_is_no_device():
    assert read(FINE.assign(id=FINE.index)).ids == [""]


def test_placeholders_are_told_from_true_readings():
    assert placeholders(pd.Series([3, 50, -200, 999, 9999])).tolist() == [0, 0, 1, 1, 1]
    assert not placeholders(pd.Series([-230, -200, 650, 999, 1400])).any()


def test_filters_blank_what_they_should():
    table = FINE[:100].copy()
    table.loc[5, "temperature"], table.loc[9, "no2_ppb"], table.loc[20, "no2_mv"] = 51, 0.1, 300
    campaign = campaign_of(table)

    def lost(cleaned):
        return np.setdiff1d(campaign.complete, cleaned.complete).tolist()

    assert lost(cleaning.within(campaign, cleaning.sahu_ranges(campaign))) == [5]
    assert lost(cleaning.above_detection_limit(campaign, 0.4)) == [9]
    assert lost(cleaning.within_sigmas(campaign, 6)) == [5, 20]
    assert lost(cleaning.without_period(campaign, *table.time[[30, 32]], "unit-1")) == [30, 31, 32]


@pytest.mark.parametrize("text", ["10", "soon", "nan", "", "1e99h"])
def test_a_length_of_time_needs_a_unit(text):
    with refusal("--average"):
        duration(text, "--average")


def test_a_reference_with_a_row_for_each_day():
    hours = HOURLY.assign(date=HOURLY.time.dt.date, hour=HOURLY.time.dt.hour)
    days = hours.pivot(index="date", columns="hour", values="no2_ppb")
    assert_allclose(read(SENSOR, days, reference="value").reference, HOURLY.no2_ppb)


def test_the_device_is_the_column_that_changes():
    both = pd.concat([FINE.drop(columns="id").assign(site="roof", sensor=each) for each in "ab"])
    assert read(both).ids == ["a", "b"]
    with refusal(r"'site', 'sensor' could each be id.*--id"):
        read(both.assign(site=both.sensor))


def in_utc(table):
    return table.assign(time=table.time.dt.tz_localize("UTC"))


def test_a_file_without_a_zone_is_not_taken_for_utc():
    # Air this smooth does not show the eight hours between the clocks.
    hours = np.arange(300)
    noise = np.random.default_rng(0).normal(size=(2, 300))
    air = hourly(no2_ppb=25 + 8 * np.sin(hours / 12) + noise[0])
    sensor = in_utc(air[["time"]].assign(raw=40 + 12 * np.sin(hours / 12) + noise[1]))
    with refusal("the reference have no zone.*--timezone"):
        read(sensor, later(air, "-8h"), inputs=["raw"])
    for remedy in {"options": FileOptions(timezone="Etc/GMT+8")}, {"offset": "-8h"}:
        campaign = read(sensor, later(air, "-8h"), inputs=["raw"], **remedy)
        assert_allclose(campaign.reference, air.no2_ppb)
        refuse_idle_options(campaign.effects)


@pytest.mark.parametrize("offset", ["0h", "5h"])
def test_a_missing_zone_is_made_up_for_where_the_readings_leave_no_doubt(offset):
    campaign = read(SENSOR, in_utc(later(HOURLY, offset)))
    assert_allclose(campaign.reference, HOURLY.no2_ppb)
    assert any("the sensor have no zone" in note for note in campaign.notes)


def test_one_sides_files_must_all_have_a_zone_or_none():
    with refusal("have no zone, while those in"):
        read([FINE[:500], in_utc(FINE[500:])])


def test_a_model_is_applied_to_files_with_and_without_a_zone(auto):
    found = calibrate_files(auto, [FINE[:50], in_utc(FINE[50:100])])
    assert_allclose(found.calibrated, auto.apply(FINE[:100]).calibrated)


def test_readings_that_the_provider_marks_as_bad_are_left_out():
    marks = np.where(np.arange(50) < 7, "invalid", "valid")
    campaign = read(FINE[:50].assign(no2_flag=marks))
    assert campaign.complete.tolist() == list(range(7, 50))
    assert "no2_ppb left out because they are marked as bad: 7" in campaign.notes[0]
    coded = FINE[:50].assign(flag=np.where(np.arange(50) < 7, "X", "K"))
    with refusal("--valid"):
        read(coded)
    for remedy, rows in ({"valid": "K"}, 43), ({"columns": {"flag": ""}}, 50):
        campaign = read(coded, options=FileOptions(**remedy))
        assert len(campaign.complete) == rows
        refuse_idle_options(campaign.effects)


@pytest.mark.parametrize("header", ["status", "QC", "no2_mv_flag"])
def test_readings_that_are_marked_as_bad_are_not_calibrated(auto, header):
    marks = np.where(np.arange(50) < 7, "invalid", "valid")
    found = calibrate_files(auto, FINE[:50].assign(**{header: marks}))
    assert found.index[found.calibrated.isna()].tolist() == list(range(7))
    assert set(found.calibrated_flag[:7]) == {"missing_input"}


@pytest.mark.parametrize("form", ["{}.0", '="{}"'])
def test_devices_have_the_ids_that_a_region_reads(form, tmp_path):
    table = simulate_colocation(3, devices=2)
    table["id"] = table["id"].str[-1].map(form.format)
    table.assign(lon=8, lat=47, pm25=1).to_csv(path := tmp_path / "both.csv", index=False)
    in_a_region = read_readings(path, FileOptions(timezone="UTC"))["id"]
    assert read(path).ids == sorted(in_a_region.unique()) == ["1", "2"]
