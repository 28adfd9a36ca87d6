import shutil
from uuid import uuid4

import pytest

from tests.runner import town
from tests.runner.conftest import services  # noqa: F401
from tests.sync.bucket import Prefix, s3_client, s3_server


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@pytest.fixture
def s3(s3_environment, monkeypatch):
    """Gives a prefix, by default a new one, in the bucket `air-site`, `air-state` or `open`."""
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)
    client = s3_client(s3_environment)
    return lambda bucket, prefix=None: Prefix(client, bucket, prefix or uuid4().hex)


@pytest.fixture(scope="session")
def mapped(tmp_path_factory):
    home = tmp_path_factory.mktemp("mapped")
    town.save(home, *town.tables(3))
    town.run(home, products="raster,points,map,catalog")
    return home


@pytest.fixture
def maps(mapped, tmp_path):
    """A public folder of three simulated hours, with its private one beside it."""
    return shutil.copytree(mapped, tmp_path / "home") / "maps"
