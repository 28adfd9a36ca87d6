"""The manual's examples work, its links lead somewhere, and its generated pages are current."""

import json
import re
import runpy
import shlex
import shutil
import threading
import tomllib
from contextlib import chdir
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from typer.testing import CliRunner

import geocal as package
from geocal.cli import app
from geocal.settings import Region
from tests.onboarding.conftest import world  # noqa: F401
from tests.onboarding.world import point_feeds_at, serve_sofia
from tests.sync.conftest import s3, s3_environment  # noqa: F401

TOP = Path(__file__).parents[1]
DOCS = TOP / "docs"
PAGES = [*sorted(TOP.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
# These would wait for ever, need other machines, or have slow tests of their own.
ONLY_PARSED = {"serve", "demo", "--watch", "--scheduler", "--workers"}
ADDITION = "# Add to region.toml"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("geocal ")]


def pages_with(found):
    return pytest.mark.parametrize(
        "page", [*filter(found, PAGES)], ids=lambda page: page.relative_to(TOP).as_posix()
    )


def geocal(words):
    done = CliRunner().invoke(app, words)
    assert done.exit_code == 0, (words, done.output, done.exception)


@pytest.fixture(scope="module")
def mapped_sample(tmp_path_factory):
    """The tutorial's folder after its run, with only a few hours of the first and the fifth day."""
    folder = tmp_path_factory.mktemp("manual") / "sample"
    runpy.run_path(str(DOCS / "sample.py"))["write_sample"](folder, hours=100, sensors=40)
    kept = {
        "sensors.csv": r"id,|2025-01-(13T0[01]|16T1[67])",
        "stations.csv": r"id,|2025-01-(13T0[01]|16T1[67])",
        "agency.csv": r"Time|13.01.2025 (09|10)",
    }
    for name, pattern in kept.items():
        lines = (folder / name).read_text().splitlines(keepends=True)
        (folder / name).write_text("".join(line for line in lines if re.search(pattern, line)))
    with chdir(folder):
        geocal(["run", "region.toml"])
    return folder


@pytest.fixture
def sample(mapped_sample, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(mapped_sample, tmp_path / "sample"))


@pytest.fixture
def inbox(monkeypatch):
    """The messages that reach a webhook on loopback, which stands in for the school's address."""
    messages = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("GEOCAL_NOTIFY", f"json://127.0.0.1:{server.server_port}")
        yield messages
        server.shutdown()


@pages_with(lambda page: blocks(page, "python"))
def test_python_examples_run(page, sample):
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)


@pages_with(commands)
def test_commands_run(page, sample, request):
    with Path("region.toml").open("a") as region:
        region.writelines(block for block in blocks(page, "toml") if block.startswith(ADDITION))
    for words in commands(page):
        if any(word.startswith("s3://") for word in words):
            request.getfixturevalue("s3")
        if "--test-alerts" in words:
            request.getfixturevalue("inbox")
        if words[0] == "init":
            serve_sofia(server := request.getfixturevalue("world"))
        # Help comes after the flags are parsed, so a flag that does not exist still fails.
        geocal(words + ["--help"] * bool(ONLY_PARSED & set(words)))
        if words[0] == "init":
            point_feeds_at(server, Path(words[words.index("--out") + 1]))
    if page.name == "live-site.md":
        site = request.getfixturevalue("s3")("air-site", "sofia")
        assert "Sofia" in site.get("index.html")["Body"].read().decode()
    if page.name == "school.md":
        [sent] = request.getfixturevalue("inbox")
        assert "PM2.5" in sent["message"] and sent["message"].isascii()


@pages_with(lambda page: blocks(page, "toml"))
def test_settings_are_valid(page):
    for block in blocks(page, "toml"):
        Region.checked(tomllib.loads(block))


def test_the_tutorial_shows_the_samples_own_region_file(mapped_sample):
    assert blocks(DOCS / "tutorial.md", "toml") == [(mapped_sample / "region.toml").read_text()]


def assert_exists(target, anchor):
    assert target.exists(), target
    if anchor:
        titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
        anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
        assert anchor in anchors, target


@pages_with(lambda page: True)
def test_links_lead_somewhere(page):
    link = r'(?:\]\(|<img src=")(?!http)([^)#"]*)#?([^)"]*)[)"]'
    for path, anchor in re.findall(link, page.read_text("utf-8")):
        assert_exists(page.parent / path if path else page, anchor)


@pytest.mark.parametrize(
    "folder", ["geocal", "benchmarks", "example_regions", "notebooks", "recipes"]
)
def test_the_code_names_only_pages_that_exist(folder):
    for file in (TOP / folder).rglob("*"):
        if file.is_file() and file.suffix != ".pyc":
            named = re.findall(r"\b(docs/[\w/-]+\.md)#?([\w-]*)", file.read_text("latin-1"))
            for path, anchor in named:
                assert_exists(TOP / path, anchor)


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(DOCS / "tools/reference.py"))["pages"]()


def test_the_generated_pages_are_current(reference):
    committed = {page.name: page.read_text("utf-8") for page in DOCS.glob("reference/*.md")}
    assert committed == reference, "Run scripts/docs, and commit docs/reference."


@pytest.mark.parametrize("name", ["api.md", "commands.md", "region-keys.md"])
def test_every_parameter_flag_and_key_is_described(reference, name):
    assert not re.findall(r"^\| `.*\|  \|$", reference[name], re.M)


def test_every_public_name_is_in_the_reference(reference):
    for name in package.__all__:
        assert getattr(package, name).__doc__
        assert f"\n### {name}\n" in reference["api.md"]
