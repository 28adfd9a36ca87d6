"""The examples in the README and the manual work, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import geopandas
import pandas as pd
import pytest
import shapely
from typer.testing import CliRunner

import geocal
from geocal.cli import app
from geocal.colocation import simulate_colocation
from tests.onboarding.conftest import world  # noqa: F401
from tests.onboarding.world import point_feeds_at, serve_sofia
from tests.sync.conftest import s3, s3_environment  # noqa: F401

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
# These would wait for ever, need other machines, or have slow tests of their own.
ONLY_PARSED = {"serve", "demo", "--watch", "--scheduler", "--workers"}
REGION = """
out = "maps"
sensors = "sensors.csv"
stations = "stations.csv"
boundary = "boundary.geojson"
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("geocal ")]


def pages_with(found):
    return pytest.mark.parametrize("page", [*filter(found, PAGES)], ids=lambda page: page.name)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A folder with simulated files under the names that the examples use."""
    home = tmp_path_factory.mktemp("desk")
    days = [geocal.simulate(150, 12, 3, start) for start in ("2020-05-24T00Z", "2025-01-15T00Z")]
    sensors, stations = (
        pd.concat(getattr(d, role) for d in days) for role in ("sensors", "stations")
    )
    sensors.to_csv(home / "sensors.csv", index=False)
    stations.to_csv(home / "stations.csv", index=False)
    (home / "boundary.geojson").write_text(shapely.to_geojson(days[0].boundary))
    (home / "region.toml").write_text(REGION)

    def local(table, hours=0):
        clock = table.time.dt.tz_convert("Europe/Warsaw").dt.tz_localize(None)
        return table.assign(time=clock + pd.Timedelta(hours=hours))

    (home / "logs").mkdir()
    logged = local(sensors).rename(columns={"id": "Serial", "pm25": "Dust"})
    logged.to_csv(home / "logs/all.csv", index=False)
    local(stations, 1).to_excel(home / "agency.xlsx", index=False)
    counties = {"COUNTYNAME": ["Taiwan"], "geometry": [days[0].boundary]}
    geopandas.GeoDataFrame(counties, crs=4326).to_file(home / "counties.gpkg")
    (home / "schools.csv").write_text("id,lon,lat\nNorth,121.5,25.0\n")
    campaign = simulate_colocation(days=8)
    campaign[:150].to_csv(home / "beside.csv", index=False)
    campaign[150:].drop(columns="no2_ppb").to_csv(home / "deployed.csv", index=False)
    assert CliRunner().invoke(app, ["run", str(home / "region.toml")]).exit_code == 0
    return home


@pages_with(lambda page: blocks(page, "python"))
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)


@pages_with(commands)
def test_commands_run(page, desk, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk"))
    for words in commands(page):
        if "last-all-epa.json" in words:
            raw = request.getfixturevalue("shared") / "data/networks/taiwan/raw"
            shutil.copy(next(raw.glob("last-all-airbox*")), "last-all-airbox.json.gz")
            shutil.copy(next(raw.glob("last-all-epa*")), "last-all-epa.json")
        if any(word.startswith("s3://") for word in words):
            request.getfixturevalue("s3")
        if words[0] == "init":
            serve_sofia(server := request.getfixturevalue("world"))
        # Help comes after the flags are parsed, so a flag that does not exist still fails.
        done = CliRunner().invoke(app, words + ["--help"] * bool(ONLY_PARSED & set(words)))
        assert done.exit_code == 0, (words, done.output, done.exception)
        if words[0] == "init":
            point_feeds_at(server, Path(words[words.index("--out") + 1]))
    if page.name == "tutorial.md":
        site = request.getfixturevalue("s3")("air-site", "sofia")
        assert "Sofia" in site.get("index.html")["Body"].read().decode()


@pages_with(lambda page: True)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_public_name_loads_and_is_documented():
    manual = (TOP / "docs/api.md").read_text("utf-8")
    for name in set(geocal.__all__) - {"MappedHour"}:
        assert getattr(geocal, name).__doc__
        assert re.search(rf"\b{name}\b", manual), name
