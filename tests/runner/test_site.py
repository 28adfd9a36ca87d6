"""Several pollutants on one site. Each one's maps must be those that it would have alone."""

import shutil
import zipfile
from collections import Counter

import pandas as pd
import pystac
import pytest
from typer.testing import CliRunner

import geocal
from geocal.api import open_run
from geocal.cli import app
from geocal.errors import InputError
from geocal.publish import OutputFolder
from geocal.runner import messages
from geocal.runner.check import check_regions
from geocal.settings.keywords import regions_from
from geocal.sync import restore_site, sync_site
from tests.feeds.replies import KEY, moenv_row
from tests.feeds.server import FakeClock, ReplayServer
from tests.feeds.synthetic import NOW, serve_all
from tests.refusals import refusal
from tests.runner import town
from tests.runner.town import HOUR, START, hours

BOTH = ["pm25", "pm10"]
SETTINGS = {"boundary": town.BOX, "method": "paper", "products": "raster,points,catalog"}
BANDS = [{"name": "a", "colour": "#000000", "up_to": 9}, {"name": "b", "colour": "#ffffff"}]
OWN_SCALE = {"name": "Ours", "categories": BANDS}
PRIVATE = {"folder.json", "source.json", "privacy.json"}


def tables(count=2):
    return [table.assign(pm10=2 * table["pm25"] + 3) for table in town.tables(count)]


@pytest.fixture
def home(tmp_path):
    town.save(tmp_path, *tables())
    return tmp_path


def run(home, out="out", pollutant=BOTH, **settings):
    files = {role: home / f"{role}.csv" for role in ("sensors", "stations")}
    return geocal.run_hours(out=home / out, pollutant=pollutant, **files | SETTINGS | settings)


def region_file(home, text="", pollutant='["pm25", "pm10"]'):
    (home / "region.toml").write_text(
        f'pollutant = {pollutant}\nout = "out"\nboundary = {list(town.BOX)}\nmethod = "paper"\n'
        'products = ["raster", "points"]\n[[stations]]\nfiles = "stations.csv"\n'
        f'[[sensors]]\nfiles = "sensors.csv"\n{text}'
    )
    return home / "region.toml"


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def status(home):
    return town.read_json(home / "out/status.json")


def shows_sensors(public):
    return any(b"sensor-00" in content for content in town.contents(public).values())


def assert_nothing_private_in(public):
    for path in public.rglob("*"):
        assert not (path.name in PRIVATE or path.suffix == ".parquet" or path.suffix == ".private")


def test_each_pollutant_has_the_maps_that_it_has_alone(home):
    outcome = run(home, products="raster,points,catalog,map", name="Town", workers=2)
    assert (outcome.mapped, outcome.problem) == (hours(0, 1), None)
    assert list(outcome.pollutants) == BOTH
    for name in BOTH:
        run(home, f"only-{name}", name)
        assert town.rasters(home / "out" / name) == town.rasters(home / f"only-{name}")
        assert OutputFolder(home / "out" / name).private == home / "out.private" / name
        assert geocal.open_maps(home / "out" / name)[name].shape[0] == 2
    top = {"pm25", "pm10", "index.html", "catalog.json", "status.json", "pollutants.json"}
    assert {path.name for path in (home / "out").iterdir()} == top
    assert_nothing_private_in(home / "out")
    assert (home / "out.private").stat().st_mode & 0o077 == 0
    assert (status(home)["ok"], status(home)["last_good_hour"]) == (True, "2025-01-15T01:00:00Z")
    assert '"pollutants":{"pm25"' in (home / "out/index.html").read_text()

    catalog = pystac.Catalog.from_file(home / "out/catalog.json")
    catalog.validate_all()
    assert [each.id for each in catalog.get_collections()] == [f"hourly-maps-{n}" for n in BOTH]
    items = Counter(item.collection_id for item in catalog.get_items(recursive=True))
    assert items == {"hourly-maps-pm25": 2, "hourly-maps-pm10": 2}

    assert run(home, products="raster,points,catalog,map", name="Town").unchanged == hours(0, 1)
    assert invoke("report", home / "out/pm10", "--hour", "2025-01-15T01:00Z").exit_code == 0
    for command in "report", "aggregate":
        assert "Give one of those" in str(invoke(command, home / "out").exception)


def test_nothing_private_goes_inside_the_site_whatever_a_later_run_is_given(home):
    run(home)
    assert run(home, "out/pm10", "pm10", name="Renamed").mapped == hours(0, 1)
    assert list(status(home)["pollutants"]) == BOTH
    before = town.contents(home / "out")
    assert invoke("aggregate", home / "out/pm10", "--sensors").exit_code == 0
    assert (home / "out.aggregates/pm10/instruments.csv").exists()
    with refusal("lies in the web site"):
        sync_site(home / "out/pm10", home / "www", state=home / "out/state")
    for words, given in [
        ("inside the site", {"out": "out/more", "pollutant": "pm25"}),
        ("inside the site", {"out": "out/pm25/more", "pollutant": "pm25"}),
        ("inside the site", {"out": "other", "pollutant": "pm25", "private": home / "out/x"}),
        ("hold each other", {"out": "out/pm25", "pollutant": "pm25", "private": home / "out/x"}),
        ("folder for pm10, not pm25", {"out": "out/pm10", "pollutant": "pm25"}),
        ("one pollutant's folder", {"out": "out/pm10"}),
        ("folder for each pollutant", {"pollutant": "pm25"}),
    ]:
        with refusal(words):
            run(home, **given)
    assert town.contents(home / "out") == before

    (home / "out/pollutants.json").unlink()
    assert run(home, "out/pm25", "pm25").unchanged == hours(0, 1)
    assert_nothing_private_in(home / "out")


def test_an_hour_written_from_python_joins_its_site(home):
    run(home, publish_sensors=False)
    geocal.run_hour(*tables(3), pollutant="pm10", **SETTINGS).write(home / "out/pm10")
    assert OutputFolder(home / "out/pm10").hours() == hours(0, 1, 2)
    assert not shows_sensors(home / "out")
    assert_nothing_private_in(home / "out")


def test_a_site_can_be_moved_and_can_have_its_private_folder_anywhere(home):
    run(home)
    for end in "", ".private":
        (home / f"out{end}").rename(home / f"moved{end}")
    assert OutputFolder(home / "moved/pm10").private == home / "moved.private/pm10"
    (home / "moved.private").rename(home / "vault")
    assert run(home, "moved", private=home / "vault").unchanged == hours(0, 1)
    assert run(home, "moved/pm10", "pm10", from_archive=True).unchanged == hours(0, 1)
    assert not (home / "moved.private").exists()


@pytest.mark.parametrize("name", ["index.html", "catalog.json", "status.json", "pollutants.json"])
def test_a_users_file_at_the_top_is_not_replaced(home, name):
    (home / "out").mkdir()
    (home / "out" / name).write_text('{"mine": 1}')
    with refusal("was not written by geocal"):
        run(home, products="map,catalog")
    assert town.contents(home / "out") == {home / "out" / name: b'{"mine": 1}'}
    assert not (home / "out.private").exists()


def test_a_folder_becomes_a_site_and_a_folder_again_by_the_steps_that_are_given(home):
    run(home, pollutant="pm25", publish_sensors=False)
    before = town.contents(home)
    for folder in home / "out", home / "out.private":
        with refusal(f"move {folder} to {folder}/pm25"):
            run(home)
        assert folder.name != "out" or town.contents(home) == before
        folder.rename(home / "aside")
        folder.mkdir()
        (home / "aside").rename(folder / "pm25")
    outcome = run(home, pollutant=["pm10", "pm25"])
    assert (outcome.pollutants["pm25"].unchanged, outcome.mapped) == (hours(0, 1), hours(0, 1))
    assert not shows_sensors(home / "out")
    catalog = pystac.Catalog.from_file(home / "out/catalog.json")
    for collection in catalog.get_collections():
        assert {item.collection_id for item in collection.get_items(recursive=True)} == {
            collection.id
        }

    (home / "out/pm10").rename(home / "alone")
    (home / "out.private/pm10").rename(home / "alone.private")
    with refusal("say where it is with --private"):
        run(home, "alone", "pm10")
    alone = run(home, "alone", "pm10", private=home / "alone.private", from_archive=True)
    assert alone.unchanged == hours(0, 1)


def test_folders_that_were_run_apart_keep_their_archives(home):
    run(home, "out/pm25", "pm25")
    with refusal(f"Move it to {home}/out.private/pm25"):
        run(home)
    shutil.move(home / "out/pm25.private", home / "out.private/pm25")
    assert run(home).pollutants["pm25"].unchanged == hours(0, 1)


def test_a_restriction_reaches_every_pollutant_and_is_lifted_for_all(home, caplog):
    run(home)
    assert shows_sensors(home / "out/pm10")
    run(home, pollutant=["pm25"], publish_sensors=False)
    assert "pm10 is no longer listed" in caplog.text
    assert list(status(home)["pollutants"]) == ["pm25"]
    assert OutputFolder(home / "out/pm10").hours() == hours(0, 1)
    assert not shows_sensors(home / "out")
    run(home)
    assert not shows_sensors(home / "out")
    run(home, publish_sensors=True)
    assert run(home).unchanged == hours(0, 1)
    assert all(shows_sensors(home / "out" / name) for name in BOTH)


def test_one_pollutant_fails_and_the_others_are_mapped(home, command):
    flags = [*town.flags(home), "--out", home / "out", "--method", "paper", "--products", "raster"]
    done = command(*flags, "--pollutant", "no2,pm10")
    assert (done.returncode, "NO₂: No source of" in done.stderr) == (2, True)
    assert "PM10: Mapped 2 hours" in done.stdout
    seen = status(home)
    assert (seen["ok"], [own["ok"] for own in seen["pollutants"].values()]) == (
        False,
        [False, True],
    )
    assert str(home) not in str(seen)


def test_a_pollutant_with_nothing_to_map_is_exit_status_1(home):
    sensors, stations = tables()
    town.save(home, sensors, stations.assign(pm25=-500))
    outcome = run(home)
    assert (outcome.exit_status, outcome.pollutants["pm10"].mapped) == (1, hours(0, 1))
    assert outcome.problem.startswith("PM2.5: Nothing could be mapped.")


@pytest.mark.parametrize(
    ("words", "given"),
    [
        ("does not exist", {"stations": "absent.csv"}),
        ("one or more of", {"pollutant": "pm25,dust"}),
        ("one or more of", {"pollutant": []}),
        ("about one pollutant", {"sensor_parameter": "P2"}),
        ("corrects pm25, not", {"pollutant": "no2,o3", "first_step": "epa"}),
        ("suit one pollutant", {"map": {"scale": OWN_SCALE}}),
    ],
)
def test_a_refusal_of_all_leaves_nothing_behind(home, words, given):
    with refusal(words):
        run(home, **given)
    assert sorted(path.name for path in home.iterdir()) == ["sensors.csv", "stations.csv"]


@pytest.mark.parametrize("form", ["columns", "rows", "zip", "tables"])
def test_files_that_hold_one_pollutant_each_go_to_their_own(home, form):
    stations, agency = tables()[1], home / "agency"
    agency.mkdir()
    apart = [stations.drop(columns=other) for other in BOTH[::-1]]
    for name, table in zip(BOTH, apart, strict=True):
        if form == "rows":
            table = table.rename(columns={name: "value"}).assign(parameter=name)
        table.to_csv(agency / f"{name}.csv", index=False)
    with zipfile.ZipFile(home / "agency.zip", "w") as packed:
        for path in agency.iterdir():
            packed.write(path, path.name)
    run(home, stations={"zip": home / "agency.zip", "tables": apart}.get(form, agency))
    run(home, "together")
    for name in BOTH:
        assert town.rasters(home / "out" / name) == town.rasters(home / "together" / name)


def test_values_that_name_no_pollutant_are_not_mapped_as_both(home):
    more = town.tables(2)[0].rename(columns={"pm25": "value"})
    more.assign(id="more-" + more["id"]).to_csv(home / "more.csv", index=False)
    source = '[[sensors]]\nfiles = "more.csv"\n'
    with refusal("more.csv does not say whether its values are pm25 or pm10"):
        geocal.run_region(region_file(home, source))
    assert not geocal.run_region(region_file(home, source + 'pollutant = "pm10"')).problem
    used = [set(town.table(home / "out" / name, START)["source"]) for name in BOTH]
    assert used == [{"sensors"}, {"sensors", "sensors-2"}]


def test_a_wide_table_of_bare_ids_is_not_mapped_as_both(home):
    sensors = tables()[0]
    sensors.drop_duplicates("id")[["id", "lon", "lat"]].to_csv(home / "places.csv", index=False)
    sensors.pivot(index="time", columns="id", values="pm25").to_csv(home / "wide.csv")
    with refusal("wide.csv does not say whether its values are pm25 or pm10"):
        run(home, sensors=home / "wide.csv", sensor_positions=home / "places.csv")


def test_a_table_of_positions_among_the_files_serves_every_pollutant(home):
    stations, agency = tables()[1], home / "agency"
    agency.mkdir()
    stations.drop_duplicates("id")[["id", "lon", "lat"]].to_csv(agency / "sites.csv", index=False)
    for name in BOTH:
        stations[["id", "time", name]].to_csv(agency / f"{name}.csv", index=False)
    run(home, stations=agency)
    run(home, "together")
    for name in BOTH:
        assert town.rasters(home / "out" / name) == town.rasters(home / "together" / name)


def test_a_source_that_lacks_a_pollutant_serves_the_others(home):
    more = town.tables(2)[0]
    more.assign(id="more-" + more["id"]).to_csv(home / "more.csv", index=False)
    path = region_file(home, 'first_step = "epa"\n[[sensors]]\nfiles = "more.csv"\n')
    assert not geocal.run_region(path).problem
    used = [set(town.table(home / "out" / name, START)["source"]) for name in BOTH]
    assert used == [{"sensors", "sensors-2"}, {"sensors"}]
    checked = invoke("check", path)
    assert checked.exit_code == 0
    assert "sensors-2 (sensors): not used, as it has no PM10." in checked.output
    assert checked.output.count("First step: epa") == 1
    (home / "more.csv").unlink()
    assert geocal.run_region(path, from_archive=True).mapped == []


def test_a_flag_chooses_among_a_files_pollutants(home):
    path = region_file(home)
    assert list(geocal.run_region(path, pollutant="pm10").pollutants) == ["pm10"]
    assert status(home)["problem"] == "PM2.5: It has not been run yet."
    geocal.run_region(path, pollutant="pm25")
    assert status(home)["ok"]

    words = "validate", path, "--out", home / "scores", "--from-archive", "--folds", 2
    assert "as with --pollutant pm25" in str(invoke(*words).exception)
    assert invoke(*words, "--pollutant", "pm10").exit_code == 0
    observed = pd.read_csv(home / "scores/predictions.csv")["observed"]
    assert observed.mean() == pytest.approx(tables()[1]["pm10"].mean(), abs=0.01)
    with pytest.raises(InputError, match="one pollutant at a time"):
        geocal.run_hour(*tables(), pollutant=BOTH)


def test_a_site_is_synced_and_restored_whole(home):
    run(home, publish_sensors=False)
    sync_site(home / "out", home / "www", state=home / "state")
    assert_nothing_private_in(home / "www")
    assert town.rasters(home / "www/pm10") == town.rasters(home / "out/pm10")
    restore_site(home / "second", home / "www", state=home / "state")
    assert run(home, "second/pm10", "pm10").unchanged == hours(0, 1)
    assert_nothing_private_in(home / "second")


class TestFeeds:
    @pytest.fixture(autouse=True)
    def served(self, tmp_path, monkeypatch):
        for variable in "MOENV_API_KEY", "PURPLEAIR_API_KEY":
            monkeypatch.setenv(variable, KEY)
        with ReplayServer() as self.server:
            self.home, self.clock = tmp_path, FakeClock(NOW)
            serve_all(self.server, self.clock)
            yield

    def region(self, pollutants=BOTH, sensors="airbox", out="out"):
        path = self.home / f"{out}.toml"
        path.write_text(
            f'pollutant = {pollutants!r}\nout = "{out}"\nboundary = {list(town.BOX)}\n'
            f'products = ["raster"]\n[[sensors]]\nfeed = "{sensors}"\nurl = "{self.server.url}"\n'
            f'[[stations]]\nfeed = "moenv"\nurl = "{self.server.url}"\n'
        )
        return path

    def asked(self):
        paths = Counter(request.path for request in self.server.requests)
        self.server.requests.clear()
        return paths

    def test_a_pass_and_a_check_ask_each_service_once(self):
        self.server.route("/aqx_p_4.*", [moenv_row(pm10="20", no2="9")])
        path = self.region([*BOTH, "no2"])
        findings = list(check_regions(regions_from(path, {}), False, self.clock))
        assert not any(finding.error for finding in findings)
        assert set(self.asked().values()) == {1}
        outcome = geocal.run_region(path, clock=self.clock)
        assert set(Counter(request.target for request in self.server.requests).values()) == {1}
        assert [len(own.mapped) for own in outcome.pollutants.values()] == [1, 1, 1]
        # AirBox has no NO₂, so the stations alone map that.
        assert not town.summary(self.home / "out/no2", outcome.newest)["counts"]["sensors"]
        assert [path.parent.name for path in self.home.rglob("cache/feeds")] == ["cache"]

    def test_a_backfill_asks_no_more_than_for_one_pollutant(self):
        span = {"hour": self.clock.now().floor("h") - HOUR, "clock": self.clock}
        geocal.run_region(self.region("pm10", "purpleair", "alone"), **span)
        alone = self.asked()
        outcome = geocal.run_region(self.region(BOTH, "purpleair"), **span)
        assert self.asked() == alone
        assert [own.mapped for own in outcome.pollutants.values()] == [[span["hour"]]] * 2
        assert town.rasters(self.home / "out/pm10") == town.rasters(self.home / "alone")

    def test_a_watch_outlives_a_pollutant_that_breaks(self):
        outcomes, record = [], self.home / "out.private/pm25/folder.json"
        for outcome in open_run(self.region(), clock=self.clock).watch():
            outcomes.append(outcome)
            assert self.asked()["/data/last-all-airbox.json"] == 1
            assert status(self.home)["ok"] == (len(outcomes) != 2)
            if len(outcomes) == 1:
                whole = record.read_bytes()
                record.write_text("damaged")
            elif len(outcomes) == 2:
                assert status(self.home)["pollutants"]["pm10"]["ok"]
                record.write_bytes(whole)
            else:
                self.clock.stop()
        log = list(messages.changes(outcomes))
        tallies = [line[:15] for line in log if "Mapped" in line]
        assert tallies[:2] == ["PM2.5: Mapped 1", "PM10: Mapped 1 "]
        assert "is damaged" in log[-2] and log[-1] == "PM2.5: All is well again."
