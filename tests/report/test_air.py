import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
from typer.testing import CliRunner

import geocal
from geocal import aggregate, report
from geocal.cli import app
from geocal.errors import InputError
from geocal.mapping.metrics import scores
from geocal.report.air_findings import episodes
from geocal.times import HOUR
from tests.aggregate.test_places import GRID, in_cells
from tests.printing import assert_prints_whole
from tests.publish import made
from tests.report.pages import panels, publish, words
from tests.report.test_privacy import with_sensors

# Midnight in Taipei.
START = pd.Timestamp("2025-01-29T16:00Z")
LEVELS = 10, 20, 40
DISTRICTS = in_cells(
    *(shapely.box(left, 4, left + 2, 8) for left in (2, 4, 7)),
    name=["West", "$Centre$", "東區"],
    people=[3000, 0, 1000],
)


def scored(own, alone):
    errors = {"map": own, "stations_only": alone, "raw_sensors": 9}
    held_out = {name: scores([0, 0], [error, -error]) for name, error in errors.items()}
    in_sample = dict.fromkeys(["spatial", "global", "raw_sensors"], scores([], []))
    return {"held_out": held_out | {"interval_coverage": 1}, "in_sample": in_sample}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three days at LEVELS in the west, and four times that in the east, known to a tenth."""
    east = np.arange(GRID.inside.shape[1]) >= 6

    def hour(n):
        extra = {"scores": scored(6 if n == 30 else 3, 4), "notes": [], "calibrations": {}}
        grid = {"name": "elevation", "effect": -n, "unit": "% per km", "weight": 0.5}
        extra |= {"caveats": ["no_stations"] * (n < 2), "grids": [grid] * (n < 5)}
        result = made.made_hour(START + n * HOUR, LEVELS[n // 24] * (1 + 3 * east), **extra)
        cells = result.surface.values[GRID.inside]
        return replace(result, low=GRID.surface(0.9 * cells), high=GRID.surface(1.1 * cells))

    path = tmp_path_factory.mktemp("air") / "maps"
    return made.publish(path, map(hour, range(72)), timezone="Asia/Taipei")


@pytest.mark.usefixtures("undrawn")
def test_the_page_opens_with_the_air_that_people_breathed(folder):
    path = report.write_period_report(
        folder, districts=DISTRICTS, population="people", limits="us,19"
    )
    text = words(path)
    # Residents have 1.75 times the western level: 17.5, 35 and 70.
    assert "PM2.5 averaged 41 µg/m³ where people live (90% interval 37 to 45)" in text
    assert "above the US standard of 35 µg/m³ on 1 of 3 complete days" in text
    assert "US standard 35 1 1 to 2 1 3 chosen limit 19 2 2 to 3 2 3" in text
    assert "35 µg/m³: US standard for a day 4,000 4,000 100% 1.5" in text
    assert (
        "US standard of 35 µg/m³ on at least one day. "
        "The most on any one day were 4,000, on 2025-02-01." in text
    )
    assert "The worst place on the map was " in text and "with a mean of 93 µg/m³" in text
    assert "東區 had the highest mean, and was clearly above all the others" in text
    assert "東區 1 1 93 84 to 103 1,000 3 West 2 2 23 21 to 26 3,000 1 $Centre$ –" in text
    assert text.index("not a compliance measurement") < text.index("RMSE")


@pytest.mark.usefixtures("undrawn")
def test_a_chosen_period_with_harm_caveats_and_grids(folder):
    text = words(
        report.write_period_report(folder, "2025-01-29", "2025-02-01", districts=DISTRICTS[:2])
    )
    assert "2025-01-29 00:00 to 2025-02-01 00:00" in text and "Hours mapped, of 72 48" in text
    assert "Only 48 of the period’s 72 hours" in text
    assert "The districts cannot be told apart" in text
    assert (
        "In 1 of 48 tested hours" in text and "IDW of stations n 2025-01-31 06:00 6.00 4.00" in text
    )
    assert "2 of the 48 maps had no usable station" in text
    assert "elevation -2 % per km 50% 5" in text


def test_the_calendar_puts_each_day_under_its_weekday(folder):
    air = aggregate.summarise_air(
        aggregate.HourlyMaps(folder), districts=DISTRICTS[:1], population="people"
    )
    found = [
        (axes.get_title("left"), *map(round, label.get_position()), label.get_text())
        for axes in panels(report.plot_calendar(air))
        for label in axes.texts
        if label.get_ha() == "center"
    ]
    # 30 January 2025 was the Thursday of the month's fifth week.
    assert found == [
        ("January 2025", 3, 4, "10"),
        ("January 2025", 4, 4, "20"),
        ("February 2025", 5, 0, "40"),
    ]


def test_episodes_are_the_smogs_and_not_a_single_spike():
    hours = pd.Series(10.0, pd.date_range(START, periods=720, freq="h"))
    hours.iloc[100:148], hours.iloc[400:436], hours.iloc[600] = 80, 150, 300
    found = episodes(hours)
    assert found["peak"].tolist() == [150, 80, 300]
    assert found["start"][0] <= hours.index[400] < found["start"][0] + found["hours"][0] * HOUR
    assert episodes(hours[:50]).empty


def test_the_worst_hour_is_in_an_episode_however_many_smogs_outlast_it():
    hours = pd.Series(10.0, pd.date_range(START, periods=720, freq="h"))
    for first in range(0, 600, 100):
        hours.iloc[first : first + 40] = 80 + first / 100
    hours.iloc[680] = 300
    assert episodes(hours)["peak"].tolist() == [85, 84, 83, 82, 300]


def test_names_on_a_map_never_print_over_each_other(folder):
    crowded = in_cells(*(shapely.box(5 + n / 20, 5, 5.05 + n / 20, 6) for n in range(20)))
    air = aggregate.summarise_air(aggregate.HourlyMaps(folder), districts=crowded)
    figure = report.plot_districts(air)
    figure.draw_without_rendering()
    shown = [label for label in panels(figure)[0].texts if label.box]
    assert shown[0].get_text() == "1" and "Puli" in [label.get_text() for label in shown]
    boxes = [label.get_window_extent() for label in shown]
    assert len(boxes) < 20 and all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.usefixtures("undrawn")
def test_a_report_says_so_once_one_of_its_hours_is_revised(tmp_path):
    def write(offset):
        extra = {"scores": scored(3, 4), "notes": [], "calibrations": {}}
        return made.publish(tmp_path / "maps", [made.made_hour(START + offset * HOUR, **extra)])

    path = report.write_period_report(write(0))
    write(1)
    assert "Out of date" not in words(path)
    write(0)
    write(0)
    assert words(path).count("Out of date: hours of this period have been revised") == 1
    assert "Out of date" not in words(report.write_period_report(tmp_path / "maps"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--limits", "mars"], "Give who, eu, us, or a number"),
        (["--limits", "-4"], "--limits -4 is not a concentration"),
        (["--start", "2031-01-01"], "The maps run from"),
        (
            ["--hour", "2025-01-30T00:00", "--limits", "eu"],
            "--limits is for the report on a period",
        ),
    ],
)
def test_bad_flags_are_refused(folder, flags, message):
    with pytest.raises(InputError, match=message):
        CliRunner().invoke(app, ["report", str(folder.public), *flags], catch_exceptions=False)


@pytest.mark.usefixtures("undrawn")
def test_a_restricted_source_is_counted_and_listed_in_private(results, tmp_path):
    result = with_sensors(results["auto"], source="closed")
    folder, count = publish(result, tmp_path), len(result.sensors)
    hour = words(report.write_hour_report(folder, result.start))
    assert f"have {count} sensors in need of attention" in hour
    period = words(report.write_period_report(folder))
    assert f"have {count} sensors, of which {count} had a problem" in period
    assert "reports/instruments.csv in the private folder" in period
    assert "None is listed" not in hour + period
    listed = pd.read_csv(folder.private / "reports/instruments.csv")
    assert set(result.sensors["id"]) < set(listed["id"])


@pytest.mark.usefixtures("undrawn")
def test_an_hour_shows_its_grids_its_silent_sensors_and_rejected_stations(results, tmp_path):
    result = results["auto"]
    folder = publish(result, tmp_path, ["raster"])
    path = folder.hour(result.start) / "summary.json"
    summary = json.loads(path.read_bytes())
    summary["scores"] = scored(3, 4)
    summary["scores"]["held_out"]["with_rejected"] = scores([0] * 3, [5, 5, -5])
    summary["attention"] = [{"id": "quiet", "problem": "silent", "gain": None, "trust": None}]
    grid = {
        "name": "roads",
        "effect": None,
        "unit": "%",
        "weight": 0,
        "words": "Roads did nothing.",
    }
    path.write_text(json.dumps(summary | {"grids": [grid]}))
    text = words(report.write_hour_report(folder, result.start))
    assert "Roads did nothing." in text and "quiet silent" in text
    assert "Counting the 1 station that screening left out, the map’s RMSE was 5.00" in text


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("role", ["sensors", "stations"])
def test_an_hour_that_lacks_a_kind_of_instrument_has_a_report(results, tmp_path, role):
    result = results["auto"]
    unpaired = ["sensor_value", "fitted_global", "fitted_spatial", "heldout_raw"]
    tables = {"stations": result.stations.assign(**dict.fromkeys(unpaired, np.nan))}
    tables[role] = getattr(result, role)[:0]
    changed = {"counts": result.summary["counts"] | {role: {}}, "calibrations": {}}
    folder = publish(replace(result, summary=result.summary | changed, **tables), tmp_path)
    text = words(report.write_hour_report(folder, result.start))
    assert f"Usable {role}, of 0 that reported 0" in text and "The mapped area averaged" in text


@pytest.mark.usefixtures("undrawn")
def test_both_pages_print_whole(results, folder, tmp_path):
    result = with_sensors(results["auto"])
    result = replace(
        result, summary=result.summary | {"attention": result.summary["attention"][:45]}
    )
    mapped = publish(result, tmp_path)
    assert_prints_whole(report.write_hour_report(mapped, result.start))
    districts = DISTRICTS.assign(name=["West", "Centre", "East"])
    assert_prints_whole(
        report.write_period_report(folder, districts=districts, population="people")
    )


@pytest.mark.usefixtures("undrawn")
def test_a_period_with_no_complete_day_counts_nobody(folder):
    chosen = {"districts": DISTRICTS, "population": "people"}
    text = words(report.write_period_report(folder, "2025-01-30", "2025-01-30T03:00", **chosen))
    assert "About 4,000 people live on the maps. No day has enough mapped hours to count" in text
    assert "No day has enough mapped hours for a mean." in text and "Days above 15" not in text


@pytest.mark.usefixtures("undrawn")
def test_without_the_private_folder_the_pages_say_where_restricted_sensors_are(results, tmp_path):
    result = with_sensors(results["auto"], source="closed")
    folder = publish(result, tmp_path)
    shutil.rmtree(folder.private_hour(result.start))
    for path in report.write_hour_report(folder, result.start), report.write_period_report(folder):
        assert "which was not at hand" in words(path) and "None is listed" not in words(path)


@pytest.mark.usefixtures("undrawn")
def test_ozone_has_no_daily_limit(network, tmp_path):
    tables = [table.rename(columns={"pm25": "o3"}) for table in (network.sensors, network.stations)]
    result = geocal.run_hour(*tables, pollutant="o3", unit="ug/m3", resolution=20_000)
    text = words(report.write_period_report(publish(result, tmp_path)))
    assert "No limit on a day’s mean of O₃ is known." in text
