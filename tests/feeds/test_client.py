"""The HTTP client, against a server that misbehaves."""

import gzip
import logging
import threading
import time
import traceback
import tracemalloc
from urllib.parse import quote

import pandas as pd
import pytest

from geocal.errors import InputError
from geocal.feeds import Clock, FeedError, Stopped
from geocal.feeds.client import THREAD_NAME
from tests.feeds import server as faults
from tests.feeds.replies import AIRBOX_PATH, KEY, airbox, device, moenv_row, purpleair
from tests.feeds.server import ReplayServer, redirect, status, text

PASSING = {
    "429": (status(429), "HTTP 429"),
    "500": (status(500, body=b"<html><h1>Oops</h1></html>"), "HTTP 500.* It says: Oops$"),
    "hang": (faults.hang, "within 0.5 s"),
    "trickle": (faults.trickle, "within 0.5 s"),
    "trickle of headers": (faults.trickle_headers, "within 0.5 s"),
    "hang up": (faults.hang_up, "a broken reply"),
    "truncated": (faults.truncated, "a broken reply"),
    "half written": (faults.half_written, "cut short"),
    "half a gzip": (status(200, body=gzip.compress(b"[1, 2]" * 99)[:-12]), "cut short"),
    "empty": (faults.empty, "is empty"),
    "text": (text("Down for maintenance"), "not JSON.* It says: Down for maintenance"),
    "nested": (text("[" * 100_000), "not JSON"),
}


@pytest.fixture(autouse=True)
def routes(server):
    server.route(AIRBOX_PATH, airbox())
    server.route("/aqx_p_432", [moenv_row()])
    server.route("/sensors", purpleair())


@pytest.mark.parametrize("name", PASSING)
def test_a_passing_fault_is_retried(server, connect, name):
    server.fail(PASSING[name][0])
    assert connect("airbox", timeout_s=0.5).latest().readings["value"].tolist() == [12]
    assert len(server.requests) >= 2


@pytest.mark.parametrize("name", PASSING)
def test_a_lasting_fault_is_named(server, connect, name):
    fault, message = PASSING[name]
    server.fail(fault)
    with pytest.raises(FeedError, match=message) as caught:
        connect("airbox", timeout_s=0.5, attempts=1).latest()
    assert str(caught.value).startswith("LASS AirBox: ")


def test_attempts_are_bounded_and_ever_further_apart(server, connect):
    server.route(AIRBOX_PATH, status(503))
    feed = connect("airbox", attempts=4)
    with pytest.raises(FeedError, match="4 attempts"):
        feed.latest()
    assert len(server.requests) == 4
    assert [int(seconds) for seconds in feed.clock.sleeps] == [1, 2, 4]


@pytest.mark.parametrize("fault", [status(400), status(404), status(408), faults.changed_shape])
def test_what_would_fail_again_is_asked_once(server, connect, fault):
    server.fail(fault)
    with pytest.raises(FeedError):
        connect("airbox").latest()
    assert len(server.requests) == 1


def test_a_server_that_has_gone_is_reported(connect):
    with ReplayServer() as gone:
        pass
    with pytest.raises(FeedError, match="ConnectError"):
        connect("airbox", url=gone.url).latest()


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": "45"},
        {"Retry-After": "Sun, 01 Jun 2025 12:20:45 GMT"},
        {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "45"},
    ],
)
def test_a_pause_is_honoured(server, connect, headers):
    server.fail(status(429, headers))
    feed = connect("airbox")
    feed.latest()
    assert sum(feed.clock.sleeps) == pytest.approx(45, abs=0.01)


@pytest.mark.parametrize("nonsense", ["soon", "-5", "nan", "Sun, 01 Jun 99999 12:20:45 GMT"])
def test_a_nonsensical_pause_is_ignored(server, connect, nonsense):
    server.fail(status(429, {"Retry-After": nonsense}))
    feed = connect("airbox")
    feed.latest()
    assert sum(feed.clock.sleeps) < 3


def test_a_long_pause_fails_the_fetch_and_binds_the_next_run(server, connect, tmp_path):
    server.fail(status(429, {"Retry-After": "3600"}))
    for now in ("2025-06-01T12:20Z", "2025-06-01T13:00Z"):
        with pytest.raises(FeedError, match="until 2025-06-01T13:20:00Z"):
            connect("airbox", now, cache=tmp_path).latest()
    assert len(server.requests) == 1
    assert len(connect("airbox", "2025-06-01T13:21Z", cache=tmp_path).latest().readings) == 1


def test_no_pause_lasts_more_than_a_day(server, connect):
    server.fail(status(503, {"Retry-After": "1e99"}))
    with pytest.raises(FeedError, match="until 2025-06-02T12:20"):
        connect("airbox").latest()


def test_an_endless_reply_is_cut_off(server, connect):
    server.fail(faults.endless)
    with pytest.raises(FeedError, match="limit of 3 MB"):
        connect("airbox", max_reply_mb=3).latest()
    assert len(server.requests) == 1


def test_a_reply_is_not_unpacked_past_the_limit(server, connect):
    connect("airbox").latest()
    server.fail(status(200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 10**7) * 20))
    tracemalloc.start()
    try:
        with pytest.raises(FeedError, match="limit of 1 MB"):
            connect("airbox", max_reply_mb=1).latest()
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("fault", [faults.hang, faults.trickle, status(429, {"Retry-After": 100})])
def test_stopping_ends_a_request_or_a_wait(server, connect, fault):
    clock = Clock()
    server.route(AIRBOX_PATH, lambda _: threading.Timer(0.2, clock.stop).start() or fault)
    with pytest.raises(Stopped):
        connect("airbox", clock=clock, timeout_s=3600).latest()
    assert len(server.requests) == 1


@pytest.mark.parametrize("fault", [faults.trickle, faults.trickle_headers, faults.hang])
def test_a_request_that_was_given_up_leaves_no_thread(server, connect, fault):
    before = set(threading.enumerate())
    server.fail(fault)
    with pytest.raises(FeedError):
        connect("airbox", timeout_s=0.2, attempts=1).latest()
    for thread in set(threading.enumerate()) - before:
        if thread.name == THREAD_NAME:
            thread.join(10)
            assert not thread.is_alive()


def test_the_client_says_who_it_is(server, connect):
    connect("airbox").latest()
    assert server.requests[0].headers["user-agent"].startswith("geocal/")
    connect("airbox", contact="air@example.org").latest()
    assert server.requests[1].headers["user-agent"].endswith(" (air@example.org)")


def test_a_damaged_reply_is_not_quoted(server, connect):
    server.route(AIRBOX_PATH, {"feeds": [{"SiteAddr": "12 Private Lane"}, *[device()] * 3]})
    server.fail(faults.half_written)
    with pytest.raises(FeedError) as caught:
        connect("airbox", attempts=1).latest()
    assert "Private" not in str(caught.value)


ECHOES = {
    "words": text(f"api_key {KEY} 不存在"),
    "cut in two": text("x" * 150 + KEY),
    "address": status(500, body=f"failed: /aqx?api_key={quote(KEY, safe='')}".encode()),
    "JSON": status(403, body=('{"key": "' + KEY.replace("/", "\\/") + '"}').encode()),
    "header": status(429, {"Link": f"/next?api_key={KEY}"}),
    "bad status line": faults.Fault(lambda h, _: h.wfile.write(f"{h.path} {KEY}\r\n\r\n".encode())),
    "endless redirect": redirect(f"/aqx_p_432?api_key={KEY}"),
    "other shape": status(200, body=f'{{"__extras": {{"api_key": "{KEY}"}}}}'.encode()),
    "truncated": faults.truncated,
}


@pytest.mark.parametrize("feed", ["moenv", "purpleair"])
@pytest.mark.parametrize("name", ECHOES)
def test_a_key_reaches_no_error_log_or_cache(server, connect, caplog, tmp_path, feed, name):
    caplog.set_level(logging.DEBUG)
    server.route(".*", ECHOES[name])
    with pytest.raises(FeedError) as caught:
        connect(feed, cache=tmp_path).latest()

    sent = server.requests[0]
    assert KEY in (sent.query.get("api_key"), sent.headers.get("x-api-key"))
    seen = [caplog.text, *traceback.format_exception(caught.value)]
    seen += [file.read_text() for file in tmp_path.iterdir()]
    error = caught.value
    while error:
        seen.append(repr(error))
        error = error.__cause__ or error.__context__
    assert KEY[:6] not in "".join(seen)


@pytest.mark.parametrize("feed", ["moenv", "purpleair"])
def test_a_key_is_not_redirected_to_another_server(server, connect, feed):
    with ReplayServer() as other:
        server.fail(redirect(f"{other.url}/moved?api_key={KEY}"))
        with pytest.raises(FeedError, match=f"Redirected to {other.url},"):
            connect(feed).latest()
        assert other.requests == []


def test_a_redirect_on_the_same_server_keeps_the_key(server, connect):
    server.fail(redirect("/moved"))
    server.route("/moved", [moenv_row()])
    assert len(connect("moenv").latest().readings) == 1
    assert server.requests[1].query == {"api_key": KEY}


def test_a_feed_without_a_key_may_move(server, connect):
    with ReplayServer() as other:
        other.route("/moved", airbox(device("moved")))
        server.fail(redirect(f"{other.url}/moved"))
        assert connect("airbox").latest().readings["id"].tolist() == ["moved"]


@pytest.mark.parametrize("key", ["", "  ", "two\nlines", "clé"])
def test_a_missing_or_broken_key_names_its_variable(server, connect, monkeypatch, key):
    monkeypatch.setenv("MY_KEY", key)
    with pytest.raises(InputError, match="MY_KEY") as caught:
        connect("moenv", key_env="MY_KEY").latest()
    assert not key.strip() or key not in str(caught.value)
    assert server.requests == []


def test_a_pasted_key_loses_its_line_end(server, connect, monkeypatch):
    monkeypatch.setenv("MOENV_API_KEY", f"{KEY}\r\n")
    connect("moenv").latest()
    assert server.requests[0].query["api_key"] == KEY


def test_the_real_clock_waits_and_tells_utc():
    clock, before = Clock(), time.time()
    clock.sleep(0.1)
    assert clock.now() >= pd.Timestamp(before + 0.099, unit="s", tz="UTC")
