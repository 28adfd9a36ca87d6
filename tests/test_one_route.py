"""Every way to publish an hour gives the same files."""

import pytest
from typer.testing import CliRunner

import geocal
from geocal.cli import app
from geocal.publish import OutputFolder, refresh_site, write_hour
from geocal.settings import Region
from tests.runner import town
from tests.runner.town import HOUR, START

BOX = ",".join(map(str, town.BOX))
LAST = START + 3 * HOUR


def files(out):
    folder = OutputFolder(out).hour(LAST)
    return {path.relative_to(folder): body for path, body in town.contents(folder).items()}


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_the_command_and_each_function_write_the_same_bytes(tmp_path, monkeypatch, method):
    monkeypatch.chdir(tmp_path)
    sensors, stations = town.tables()
    sensors.loc[0, "id"] = None
    town.save(tmp_path, sensors, stations)
    settings = {"boundary": BOX, "method": method, "round_positions": True}
    words = [*town.flags(tmp_path), "--method", method, "--round-positions", "--out", "command"]
    assert CliRunner().invoke(app, words).exit_code == 0
    (tmp_path / "region.toml").write_text(
        f'out = "region"\nboundary = "{BOX}"\nmethod = "{method}"\nstations = "stations.csv"\n'
        '[[sensors]]\nfiles = "sensors.csv"\nround_positions = true'
    )
    assert len(geocal.run_region("region.toml").mapped) == 4
    geocal.run_hours(sensors, stations, "hours", **settings)
    result = geocal.run_hour(sensors, stations, **settings)
    result.write("write")
    write_hour(result, OutputFolder("write_hour"), Region())
    refresh_site(OutputFolder("write_hour"), Region())

    expected = files("command")
    assert "no id" in town.summary("command", LAST)["notes"][0]
    for out in "region", "hours", "write", "write_hour":
        assert files(out) == expected, out
    assert geocal.run_hours(sensors, stations, "write", **settings).unchanged == [LAST]


def test_a_result_with_no_boundary_takes_the_folders_grid_and_terms(tmp_path):
    sensors, stations = town.tables()
    west = [table[table.lon < 121.52] for table in (sensors, stations)]
    for out in "hours", "write":
        geocal.run_hours(sensors, stations, tmp_path / out, end=LAST, publish_sensors=False)
    geocal.run_hours(*west, tmp_path / "hours", LAST)
    geocal.run_hour(*west).write(tmp_path / "write")
    assert files(tmp_path / "write") == files(tmp_path / "hours")


def test_an_error_names_a_keyword_in_python_and_its_flag_in_a_shell(tmp_path):
    sensors, stations = town.tables(1)
    sensors = sensors.rename(columns={"pm25": "Dust"})
    with pytest.raises(geocal.InputError, match=r'`columns=\{"value": HEADER\}`'):
        geocal.run_hour(sensors, stations)
    assert geocal.run_hour(sensors, stations, sensor_columns={"value": "Dust"}).start == START
    town.save(tmp_path, sensors, stations)
    done = CliRunner().invoke(app, [*town.flags(tmp_path), "--out", str(tmp_path / "maps")])
    assert "--columns value=HEADER" in str(done.exception)
    assert "--sensor-columns" in str(done.exception)
