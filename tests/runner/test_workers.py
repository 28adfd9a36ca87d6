"""Other processes and other machines give the rasters of a serial run."""

import multiprocessing
import socket
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from geocal.errors import GeocalError, InputError
from geocal.mapping import hour
from geocal.runner import blocks, workers
from tests.runner import town
from tests.runner.processes import python_process, wait_until
from tests.runner.town import hours

METHOD = {"name": "auto", "history_hours": 6}
COUNT = 24


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    home = tmp_path_factory.mktemp("workers")
    town.save(home, *town.tables(COUNT))
    town.run(home, "serial", method=METHOD)
    return home, town.rasters(home / "serial")


def test_local_workers_give_the_same_rasters(serial, monkeypatch):
    home, expected = serial
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    monkeypatch.setattr(workers, "LONGEST_BLOCK_HOURS", 5)
    assert town.run(home, "local", {"workers": 2}, method=METHOD).mapped == hours(*range(COUNT))
    assert town.rasters(home / "local") == expected
    assert town.read_json(home / "local/latest/summary.json")["start"] == "2025-01-15T23:00:00Z"


def test_a_dead_local_worker_fails_the_run_and_the_next_run_maps_its_hours(serial):
    home, expected = serial
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(town.run, home, "died", {"workers": 2}, method=METHOD)
        wait_until(lambda: len(multiprocessing.active_children()) == 2 or running.done())
        multiprocessing.active_children()[0].kill()
        with pytest.raises(GeocalError, match="worker died"):
            running.result()
    assert not town.read_json(home / "died/status.json")["ok"]
    assert town.run(home, "died", method=METHOD).problem is None
    assert town.rasters(home / "died") == expected


@pytest.mark.parametrize("dies", [False, True])
def test_a_helper_shares_a_long_backfill_and_its_death_costs_no_hour(serial, monkeypatch, dies):
    home, expected = serial
    mapped_here = []

    def map_hour(window, *others):
        mapped_here.append(window.start)
        # However slowly the helper starts, hours are left for it.
        wait_until(lambda: submitted[0].done())
        if dies and len(mapped_here) == 2:
            multiprocessing.active_children()[0].kill()
        return hour.map_hour(window, *others)

    def submit(pool, *call):
        submitted.append(real_submit(pool, *call))
        return submitted[-1]

    submitted, real_submit = [], ProcessPoolExecutor.submit
    monkeypatch.setattr(ProcessPoolExecutor, "submit", submit)
    monkeypatch.setattr(blocks, "map_hour", map_hour)
    monkeypatch.setattr(workers, "_cores", lambda: 2)
    outcome = town.run(home, f"helped-{dies}", {"workers": None}, method=METHOD)
    assert (outcome.mapped, outcome.problem) == (hours(*range(COUNT)), None)
    assert len(mapped_here) in ([COUNT] if dies else [14, 15])
    assert town.rasters(home / f"helped-{dies}") == expected
    assert not multiprocessing.active_children()


def test_a_cluster_that_loses_a_worker_gives_the_same_rasters(serial):
    from distributed import Client

    home, expected = serial
    card, local = (
        home / "scheduler.json",
        ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
    )
    with ExitStack() as stack:

        def dask(*words):
            line = ("dask", *words, *local, "--scheduler-file", card)
            return stack.enter_context(python_process(*line, output=subprocess.DEVNULL))

        scheduler = dask("scheduler", "--port", 0)
        hands = [
            dask("worker", "--no-nanny", "--nthreads", 1, "--local-directory", home)
            for _ in range(2)
        ]
        wait_until(
            lambda: card.exists() and card.read_text().rstrip().endswith("}"), scheduler, 0.05
        )
        address = town.read_json(card)["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=180)
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(town.run, home, "cluster", {"scheduler": address}, method=METHOD)
            # Each worker has half of the hours. One dies as soon as both are under way.
            first_hours = [home / f"cluster/hours/20250115T{hour:02}00Z" for hour in (0, 12)]
            wait_until(lambda: all(path.exists() for path in first_hours) or running.done())
            hands[0].kill()
            assert not running.done()
            outcome = running.result()
    assert (outcome.mapped, outcome.problem) == (hours(*range(COUNT)), None)
    assert town.rasters(home / "cluster") == expected
    assert not list(home.glob("cluster*/**/*.partial"))


def test_a_scheduler_that_does_not_answer_is_named(home, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(GeocalError, match=f"No Dask scheduler answers at {address}"):
            town.run(home, options={"scheduler": address})


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setattr(workers, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[cluster\]"'):
        workers.check_workers(1, "tcp://scheduler.invalid:8786")
