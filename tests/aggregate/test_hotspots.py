"""Planted hotspots are found, and biased sensors, slopes and weather are not taken for them."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely

from geocal import report
from geocal.aggregate import HourlyMaps, find_hotspots, write_aggregates
from geocal.neighbours import nearest
from geocal.period import scan as scanning
from geocal.provenance import Provenance, Terms
from geocal.times import HOUR
from tests.aggregate.test_files import aggregate, cells_of
from tests.aggregate.test_places import GRID, in_cells
from tests.publish.made import START, made_hour, publish
from tests.report.pages import words
from tests.report.test_air import scored

PRODUCTS = "raster", "points"
LON, LAT = np.mgrid[120.92:121.08:8j, 23.92:24.08:8j].reshape(2, -1)
# Three neighbours, and one sensor far from them.
STOVES, ALONE = [18, 19, 26], 54


def scan(xy, by_day):
    return scanning.scan(xy, by_day, np.ones(len(by_day)))


def levels(random, count=55, days=14, bias=0.1, faulty=0.0, slope=0.0):
    """Positions, and the logs of daily levels under patchy weather that lasts a few days."""
    xy = random.normal(0, 4500, (count, 2))
    alike = np.exp(-np.linalg.norm(xy[:, None] - xy, axis=2) / 4000)
    weather = 0.1 * random.normal(size=(days, count)) @ np.linalg.cholesky(alike).T
    for day in range(1, days):
        weather[day] = 0.5 * weather[day - 1] + 0.87 * weather[day]
    lasting = random.normal(0, bias, count) + 0.7 * (random.random(count) < faulty)
    return xy, weather + lasting + slope * xy[:, 0] / 20_000


@pytest.mark.parametrize("network", [{"bias": 0.25}, {"faulty": 0.1}, {"slope": 0.5}, {"days": 4}])
def test_at_most_one_network_in_ten_has_a_false_hotspot(network):
    random = np.random.default_rng(0)
    assert np.mean([bool(scan(*levels(random, **network))[0]) for _ in range(100)]) <= 0.1


def test_three_raised_neighbours_are_found_and_their_interval_holds_the_truth():
    random, held = np.random.default_rng(0), []
    for _ in range(50):
        xy, by_day = levels(random, bias=0.06)
        raised = nearest(xy, xy[:1], 3)[1][0]
        by_day[:, raised] += np.log(1.5)
        found = [group for group in scan(xy, by_day)[0] if set(group.members) == set(raised)]
        held += [abs(group.excess - np.log(1.5)) < group.margin for group in found[:1]]
    assert len(held) >= 45 and np.mean(held) >= 0.85


def test_a_hotspot_is_found_among_instruments_that_otherwise_agree_exactly():
    xy, by_day = levels(np.random.default_rng(0))
    raised = nearest(xy, xy[:1], 3)[1][0]
    by_day = np.zeros_like(by_day)
    assert not scan(xy, by_day)[0]
    by_day[:, raised] = 0.3
    surest = scan(xy, by_day)[0][0]
    assert set(surest.members) == set(raised) and surest.excess == pytest.approx(0.3)


def test_days_of_clean_air_do_not_hide_a_hotspot():
    """In clean air, sensors' offsets are large shares of their readings, and last for days."""
    random, found = np.random.default_rng(0), []
    for _ in range(30):
        xy, by_day = levels(random, bias=0.06)
        by_day[7:] += random.normal(0, 0.3, len(xy))
        raised = nearest(xy, xy[:1], 3)[1][0]
        by_day[:, raised] += np.log(1.4)
        air = np.repeat([80, 8], 7)
        found.append([bool(scanning.scan(xy, by_day, each)[0]) for each in (air, np.ones(14))])
    by_concentration, alike = np.mean(found, axis=0)
    assert by_concentration >= 0.85 and alike < 0.6


def test_a_few_faulty_sensors_do_not_hide_a_hotspot():
    random, found = np.random.default_rng(0), 0
    for _ in range(30):
        xy, by_day = levels(random, bias=0.06)
        raised = nearest(xy, xy[:1], 3)[1][0]
        by_day[:, raised] += np.log(1.4)
        by_day[:, np.setdiff1d(range(len(xy)), raised)[:4]] += [-1, -1, -1, 1]
        found += any(set(group.members) == set(raised) for group in scan(xy, by_day)[0])
    assert found >= 24


def test_one_wild_sensor_is_a_lead_and_no_finding():
    random = np.random.default_rng(0)
    for _ in range(20):
        xy, by_day = levels(random)
        by_day[:, 0] += 2
        groups, alone = scan(xy, by_day)
        assert alone.argmax() == 0
        assert all(np.sum(by_day.mean(axis=0)[group.members] > 0.1) > 1 for group in groups)


def mapped(path, closed=(), days=3):
    """Air of 40, with 60 more at the stoves from 18:00 to midnight, and 40 more at one sensor."""
    random = np.random.default_rng(0)
    gain = random.lognormal(0, 0.04, len(LON))
    source = np.where(np.isin(np.arange(len(LON)), closed), "closed", "open")
    sources = Provenance("open"), Provenance("closed", terms=Terms(publish_sensors=False))

    def hour(n):
        air = np.full(len(LON), 40.0)
        air[STOVES] += 60 * (n % 24 >= 18)
        air[ALONE] += 40
        read = air * gain * random.lognormal(0, 0.03, len(LON))
        made = made_hour(START + n * HOUR, 40, scores=scored(3, 4))
        x, y = GRID.area.project(LON, LAT).T
        rows = {"id": [f"s{n}" for n in range(len(LON))], "source": source, "flag": "ok"}
        rows |= {"lon": LON, "lat": LAT, "x": x, "y": y, "raw": 2 * read, "value": read}
        rows |= {"intercept": 0.0, "slope": 0.5, "station_id": "s"}
        return replace(made, sensors=pd.DataFrame(rows), sources=sources)

    return HourlyMaps(publish(path / "maps", map(hour, range(24 * days)), PRODUCTS))


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return mapped(tmp_path_factory.mktemp("stoves"))


def test_the_command_says_where_how_much_when_and_for_whom(town, tmp_path):
    homes = tmp_path / "homes.gpkg"
    in_cells(shapely.box(0, 0, 11, 12), people=[132_000]).to_file(homes)
    flags = "--hotspots", "--districts", homes, "--population", "people"
    assert "1 place stood clearly above" in aggregate(town.folder.public, "--out", tmp_path, *flags)
    [row] = pd.read_csv(tmp_path / "hotspots.csv").itertuples()
    assert np.hypot(row.lon - LON[STOVES].mean(), row.lat - LAT[STOVES].mean()) < 0.015
    assert row.excess_low < 15 < row.excess_high and row.mean == pytest.approx(55, rel=0.06)
    assert (row.hours_of_day, row.sensors, row.days_higher) == ("18:00 to 00:00", 3, 3)
    assert "Puli" in row.place
    cells = cells_of(next(tmp_path.glob("pm25_hotspots_*.tif")))
    assert np.nanmax(cells) == pytest.approx(row.excess) and np.nanmin(cells) == 0
    assert row.people == pytest.approx(1000 * np.sum(cells > 0), rel=0.01)
    [feature] = json.loads((tmp_path / "hotspots.geojson").read_bytes())["features"]
    circle = shapely.geometry.shape(feature["geometry"])
    assert shapely.contains_xy(circle, LON[STOVES], LAT[STOVES]).all()
    assert pd.read_csv(tmp_path / "hotspot_leads.csv").id.tolist() == [f"s{ALONE}"]


def test_the_report_has_the_hotspot_and_the_lead(town):
    text = words(report.write_period_report(town.folder))
    assert "18:00 to 00:00 3 of 3 3" in text and f"Above its neighbours by s{ALONE} " in text


def test_no_lead_is_named_in_the_public_folder(town):
    done = write_aggregates(town, town.folder.public / "data", hotspots=True)
    assert not any(
        f"s{ALONE}".encode() in path.read_bytes() for path in done.folder.glob("*.*[vn]")
    )


def test_too_short_a_period_is_said_to_be(town, tmp_path):
    done = write_aggregates(HourlyMaps(town.folder, end="2025-01-17"), tmp_path, hotspots=True)
    assert "cannot be looked for" in done.notes[0] and "65 on 2 days" in done.notes[0]
    assert pd.read_csv(tmp_path / "hotspots.csv").empty
    assert json.loads((tmp_path / "hotspots.geojson").read_bytes())["features"] == []


def test_hours_with_no_tables_are_said_to_have_none(maps):
    assert "with points among `products`" in find_hotspots(maps).finding


@pytest.mark.parametrize(
    ("closed", "hotspots"), [([*STOVES, ALONE], 1), ([STOVES[0], ALONE, 0], 0)]
)
def test_restricted_sensors_count_only_in_threes_and_are_never_leads(tmp_path, closed, hotspots):
    found = find_hotspots(mapped(tmp_path, closed))
    assert len(found.table) == hotspots
    assert not {f"s{n}" for n in closed} & set(found.leads.id)
