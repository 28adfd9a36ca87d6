"""geocal serve"""

import re
import signal
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from geocal.publish.web.server import public_server
from tests.refusals import refusal


@pytest.fixture
def site(tmp_path):
    public, private = tmp_path / "maps", tmp_path / "maps.private"
    for folder in public / "hours", private:
        folder.mkdir(parents=True)
    (public / "index.html").write_text("the map")
    (public / ".private").write_text("secret")
    (private / "sensors.csv").write_text("secret")
    (public / "link").symlink_to(private)
    return public


def get(address, path, **headers):
    connection = HTTPConnection(urlsplit(address).netloc)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as reply:
        return reply.status, reply.read().decode()


@pytest.mark.parametrize(
    "path",
    [
        "/../maps.private/sensors.csv",
        "/%2e%2e/maps.private/sensors.csv",
        "/link/sensors.csv",
        "/.private",
        "/hours/",
        "/%00",
    ],
)
def test_only_the_public_files_are_served(site, serve, path):
    assert get(serve(site), path)[0] == 404


def test_a_request_under_another_name_is_refused(site, serve):
    address = serve(site)
    assert get(address, "/", Host="localhost:1") == (200, "the map")
    assert get(address, "/", Host="elsewhere.example")[0] == 403


def test_a_file_is_never_called_unchanged(site, serve):
    since = {"If-Modified-Since": "Fri, 01 Jan 2100 00:00:00 GMT"}
    assert get(serve(site), "/index.html", **since) == (200, "the map")


def test_a_wrong_folder_or_a_taken_port_is_explained(site):
    with refusal(r"no index\.html"):
        public_server(site.with_name("maps.private"), 0)
    with public_server(site, 0) as first, refusal("--port"):
        assert first.server_address[0] == "127.0.0.1"
        public_server(site, first.server_port)


def test_the_command_prints_its_address_and_stops_quietly(site):
    line = [sys.executable, "-m", "geocal", "serve", site, "--port", "0"]
    with subprocess.Popen(
        line,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background inherits an ignored Ctrl+C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            assert get(address, "/") == (200, "the map")
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.stderr.read(), server.wait()) == ("", 0)
