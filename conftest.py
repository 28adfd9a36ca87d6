"""The examples in geocal's docstrings run in a folder of simulated files and their maps."""

from contextlib import chdir
from pathlib import Path

import geopandas
import pytest

import geocal
from geocal import colocation

REGION = """
sensors = "sensors.csv"
stations = "stations.csv"
resolution = 20_000
simulated = true
"""
# An example that names one of these needs the folder.
FILES = '"maps"', '"region.toml"', '"sensors.csv"', '"no2.skops"', '"two-hours"'


@pytest.fixture(scope="session")
def examples_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    network = geocal.simulate(sensors=60, stations=20, hours=48)
    table = colocation.simulate_colocation(days=5)
    campaign = colocation.read_campaign(table, reference="no2_ppb", inputs=["no2_mv"])
    island = {"name": ["Taiwan"], "people": [23_000_000], "geometry": [network.boundary]}
    with chdir(folder):
        network.sensors.to_csv("sensors.csv", index=False)
        network.stations.to_csv("stations.csv", index=False)
        Path("region.toml").write_text(REGION)
        geocal.run_region("region.toml", out="maps", products="raster,points")
        geopandas.GeoDataFrame(island, crs=4326).to_file("districts.gpkg")
        colocation.save_model(colocation.fit(campaign, "linear"), "no2.skops")
        table.to_csv("deployed.csv", index=False)
    return folder


@pytest.fixture(autouse=True)
def _in_examples_folder(request, monkeypatch):
    is_example = isinstance(request.node, pytest.DoctestItem)
    if is_example and any(name in request.node.dtest.docstring for name in FILES):
        monkeypatch.chdir(request.getfixturevalue("examples_folder"))
