"""The files in recipes/ are valid, and their commands publish a site. Feeds are simulated."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from string import Template

import pytest
import yaml

from geocal.onboarding import start_region
from tests.feeds.server import ReplayServer
from tests.onboarding.world import SOFIA, point_feeds_at, serve_sofia
from tests.runner import town
from tests.runner.processes import geocal_process, wait_until
from tests.sync.folders import shown

RECIPES = Path(__file__).parents[2] / "recipes"
PROGRAM = "/opt/geocal/bin/geocal"


def tool(name):
    return shutil.which(name) or pytest.skip(f"put {name} on PATH")


@pytest.fixture
def feeds(tmp_path):
    """A server of Sofia's feeds, which checkout/region.toml names."""
    region = tmp_path / "checkout/region.toml"
    start_region(region, boundary=",".join(map(str, SOFIA.bounds)), offline=True)
    with ReplayServer() as server:
        serve_sofia(server)
        point_feeds_at(server, region)
        yield server


def test_the_workflow_passes_actionlint():
    done = subprocess.run([tool("actionlint"), RECIPES / "github-actions.yml"], capture_output=True)
    assert done.returncode == 0, done.stdout


def test_the_workflow_keeps_the_readings_of_a_run_that_failed(feeds, s3, tmp_path):
    job = yaml.safe_load((RECIPES / "github-actions.yml").read_text())["jobs"]["map"]
    site = s3("air-site")
    known = os.environ | {"SITE": site.url, "STATE": s3("air-state").url}
    # Only what the workflow passes on reaches a step, apart from what keeps it on loopback.
    passed = {name for step in job["steps"] for name in step.get("env", {})}
    outside = {name: value for name, value in os.environ.items() if name not in passed}
    outside["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{outside['PATH']}"

    def run_on(machine):
        statuses = []
        for step in (step for step in job["steps"] if step.get("run", "").startswith("geocal")):
            if any(statuses) and "!cancelled()" not in step.get("if", ""):
                continue
            given = {
                name: known.get(re.fullmatch(r"\${{ \w+\.(\w+) }}", value)[1], "")
                for name, value in (job["env"] | step["env"]).items()
            }
            line = ["bash", "-ec", step["run"]]
            statuses.append(subprocess.run(line, cwd=machine, env=outside | given).returncode)
        return statuses

    first, second = (shutil.copytree(tmp_path / "checkout", tmp_path / name) for name in "ab")
    feeds.route("/ParquetFile", None)
    assert run_on(first) == [0, 1, 0]
    # Now only the stations answer, so a map can rest only on the first machine's snapshot.
    serve_sofia(feeds)
    feeds.route("/(airrohr|static|world)/.*", None)
    region = second / "region.toml"
    region.write_text(region.read_text().replace('"eea"', '"eea"\nname = "again"'))
    assert run_on(second) == [0, 0, 0]
    assert site.contents() == shown(second / "maps")
    assert town.read_json(second / "maps/latest/summary.json")["counts"]["sensors"]["ok"] > 40


def test_systemd_accepts_the_units(tmp_path):
    for unit in RECIPES.glob("geocal*"):
        (tmp_path / unit.name).write_text(unit.read_text().replace(PROGRAM, sys.executable))
    line = [tool("systemd-analyze"), "verify", *tmp_path.iterdir()]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0 and "geocal" not in done.stderr, done.stderr


def test_the_units_commands_publish_and_stop_cleanly(feeds, tmp_path, monkeypatch, command):
    def words(unit):
        line = re.search(f"ExecStart={PROGRAM} (.*)", (RECIPES / unit).read_text())[1]
        return [Template(word).substitute(SITE=tmp_path / "www") for word in line.split()]

    monkeypatch.chdir(tmp_path / "checkout")
    with geocal_process(*words("geocal.service")) as watch:
        wait_until(Path("maps/index.html").exists, watch, 0.05)
        assert command(*words("geocal-sync.service")).returncode == 0
        watch.send_signal(signal.SIGTERM)
        assert watch.wait() == 0
    assert {"index.html", "status.json", "latest/pm25.tif"} <= shown(tmp_path / "www").keys()
