import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocal import report
from geocal.errors import InputError
from geocal.mapping.metrics import scores
from geocal.publish import OutputFolder
from geocal.report.period_view import DAMAGED, NOT_RUN
from geocal.report.scores import pooled
from geocal.times import HOUR, iso
from tests.report.pages import downloads, panels, publish, words

START = pd.Timestamp("2025-03-01T00:00Z")


@pytest.fixture
def fill(results, tmp_path):
    """Make a folder from one real summary, given what differs in each hour after START."""
    result = results["paper"]
    hour = publish(result, tmp_path / "model", ["raster"]).hour(result.start)
    model = json.loads((hour / "summary.json").read_bytes()) | {"method": "auto", "attention": []}

    def make(hours, gaps=()):
        folder = OutputFolder(tmp_path / "out")
        for offset, changes in hours.items():
            path = folder.hour(START + offset * HOUR)
            path.mkdir(parents=True)
            (path / "summary.json").write_text(json.dumps(model | changes))
        reasons = {iso(START + offset * HOUR): reason for offset, reason in dict(gaps).items()}
        (folder.public / "status.json").write_text(json.dumps({"format": 1, "gaps": reasons}))
        return folder

    make.model = model
    return make


@given(st.lists(st.lists(st.floats(-50, 50), max_size=6), min_size=1, max_size=6).filter(any))
def test_pooled_scores_are_those_of_all_the_station_hours(errors):
    hours = pd.DataFrame([scores(np.zeros(len(e)), e) for e in errors], dtype=float)
    inside = [np.mean(np.abs(e) < 9) if e else np.nan for e in errors]
    found = pooled(hours.add_prefix("map.").assign(coverage=inside), "map").iloc[0]
    every = np.concatenate(errors)
    expected = scores(np.zeros(len(every)), every) | {"coverage": np.mean(abs(every) < 9)}
    assert found.to_dict() == pytest.approx(
        {name: expected[name] for name in found.index}, abs=1e-9
    )


@pytest.mark.usefixtures("undrawn")
def test_every_hour_without_a_map_is_accounted_for(fill):
    gaps = {
        -1: "No sensors.",
        1: "No stations.",
        2: "No stations.",
        3: "<b>Down.",
        9: "No sensors.",
    }
    folder = fill({0: {}, 7: {}, 8: {}}, gaps)
    (folder.hour(START + 7 * HOUR) / "summary.json").write_text("{")
    found = report.load_period(folder).gaps
    assert [((start - START) / HOUR, n, why) for start, n, why in found.to_numpy()] == [
        (-1, 1, "No sensors."),
        (1, 2, "No stations."),
        (3, 1, "<b>Down."),
        (4, 3, NOT_RUN),
        (7, 1, DAMAGED),
        (9, 1, "No sensors."),
    ]
    text = words(report.write_period_report(folder))
    assert "Hours mapped, of 11 2" in text
    assert "2025-03-01 03:00 1 <b>Down." in text


def test_without_tables_the_last_hours_list_stands(fill):
    def listing(**since):
        entries = [{"id": id, "problem": "dead", "since": time} for id, time in since.items()]
        return {"attention": entries}

    hours = listing(mended=iso(START)), listing(new=iso(START + HOUR), old=iso(START))
    found = report.load_period(fill(dict(enumerate(hours)))).attention
    assert found[["id", "problem"]].to_numpy().tolist() == [["old", "dead"], ["new", "dead"]]


@pytest.mark.usefixtures("undrawn")
def test_the_published_method_lists_the_faults_that_it_can_see(results, network, tmp_path):
    result = results["paper"]
    folder = publish(result, tmp_path)
    plain = network.faults[network.faults.isin(["saturated", "misplaced"])]
    assert set(report.load_period(folder).attention["id"]) == set(plain.index)
    assert plain.index[0] in words(report.write_hour_report(folder, result.start))


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
def test_lines_break_at_gaps(fill, zone):
    period = report.load_period(fill({hour: {"timezone": zone} for hour in (0, 1, 3)}))
    error, _, coverage = panels(report.plot_period_accuracy(period))
    held_out = fill.model["scores"]["held_out"]
    mapped = np.array([1, 1, np.nan, 1])
    np.testing.assert_allclose(error.lines[0].get_ydata(), held_out["map"]["rmse"] * mapped)
    np.testing.assert_allclose(
        coverage.lines[0].get_ydata(), held_out["interval_coverage"] * mapped
    )


@pytest.mark.parametrize(("hours", "step"), [(4700, "day"), (6500, "week")])
def test_a_long_period_across_clock_changes_stays_short(fill, hours, step):
    """Santiago repeats an hour in April, and skips the midnight of 7 September."""

    def changes(hour):
        count = hours // 10 if hour + 10 == hours else 0
        listed = [{"id": f"s{n}", "problem": "stuck"} for n in range(count)]
        return {"timezone": "America/Santiago", "attention": listed}

    path = report.write_period_report(fill({hour: changes(hour) for hour in range(0, hours, 10)}))
    text = words(path)
    assert f"of one {step}" in text
    assert f"{hours // 10} sensors listed" in text
    assert f"in {hours // 10 - 1} gaps" in text
    assert path.read_text(encoding="utf-8").count("<tr>") < 120
    assert len(downloads(path)["Sensors that need attention"]) == hours // 10


def scored(fill, **errors):
    held_out = {name: scores([0, 0], [error, -error]) for name, error in errors.items()}
    return {"scores": fill.model["scores"] | {"held_out": held_out | {"interval_coverage": 0.5}}}


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(
    ("errors", "finding"),
    [
        ({"without_sensors": 8}, "The sensors cut the error by 25%"),
        ({"without_sensors": 6}, "The sensors made no real difference"),
        ({"without_sensors": 4}, "The sensors made the map worse"),
        ({}, "What the sensors added is unknown"),
        ({"stations_only": 4}, "The map did worse than plain IDW"),
    ],
)
def test_the_sensors_are_credited_only_against_the_map_without_them(fill, errors, finding):
    hour = scored(fill, **{"map": 6, "stations_only": 12} | errors)
    text = words(report.write_period_report(fill({0: hour})))
    assert finding in text and "by 50%" not in text


@pytest.mark.usefixtures("undrawn")
def test_hours_with_no_such_rival_take_no_part_in_the_credit(fill):
    hours = {0: scored(fill, map=1), 1: scored(fill, map=6, without_sensors=8)}
    assert "cut the error by 25%" in words(report.write_period_report(fill(hours)))


@pytest.mark.usefixtures("undrawn")
def test_with_no_sensors_nothing_is_credited_to_them(fill):
    counts = {"counts": fill.model["counts"] | {"sensors": {}}}
    hour = scored(fill, map=6, without_sensors=6.5, stations_only=12) | counts
    assert "owes nothing to sensors" in words(report.write_period_report(fill({0: hour})))


@pytest.mark.usefixtures("undrawn")
def test_one_simulated_hour_labels_the_whole_period(fill):
    path = report.write_period_report(fill({0: {"simulated": True}, 1: {}}))
    assert "Simulated data" in words(path)


def test_a_newer_format_is_refused(fill):
    with pytest.raises(InputError, match="Upgrade geocal"):
        report.load_period(fill({0: {"format": 99}, 1: {}}))
