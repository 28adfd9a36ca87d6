import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import geocal

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    strict = os.environ.get("CI") and os.environ.get("GEOCAL_DATA")
    if strict and reporter and reporter.stats.get("skipped"):
        reporter.write_line("CI allows no skipped test.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def user_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("user-cache")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: folder)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **keywords):
        assert host in (None, "", "localhost", "127.0.0.1", "::1"), f"a test asked for {host}"
        return resolve(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which is not part of the project."""
    if not os.environ.get("GEOCAL_DATA"):
        pytest.skip("set GEOCAL_DATA to the folder that holds data/ and feeds/")
    return Path(os.environ["GEOCAL_DATA"]).resolve()


@pytest.fixture(scope="session")
def network():
    """A small simulated network."""
    return geocal.simulate(sensors=400, stations=30, hours=6)


@pytest.fixture(scope="session")
def command():
    """Run geocal as a user does, in a process of its own."""

    def run(*words, **keywords):
        line = [sys.executable, "-m", "geocal", *map(str, words)]
        done = subprocess.run(line, capture_output=True, text=True, check=False, **keywords)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
