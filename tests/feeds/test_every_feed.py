"""Each client against its service on loopback, with the usual faults."""

import pytest

from geocal.feeds import FeedError, all_feeds
from geocal.pollutants import POLLUTANTS
from tests.feeds import server as faults
from tests.feeds.server import FakeClock, status
from tests.feeds.synthetic import NOW, VALUES, serve_all

FAULTS = {
    "429": status(429),
    "503": status(503),
    "hang up": faults.hang_up,
    "truncated": faults.truncated,
    "half written": faults.half_written,
    "words": faults.text("Down for maintenance"),
}
pytestmark = pytest.mark.parametrize("name", all_feeds())


@pytest.fixture
def feed(server, connect, name):
    clock = FakeClock(NOW)
    serve_all(server, clock)
    return lambda **settings: connect(name, clock=clock, **settings)


def values(live):
    return set(live.latest().readings["value"])


def test_a_passing_fault_in_any_request_gives_the_right_value(server, feed, name):
    assert values(feed()) == {12}
    paths = {r.path for r in server.requests if server.reply_to(r) is not None}
    for path in sorted(paths):
        for label, fault in FAULTS.items():
            server.fail(fault, path=path)
            live = feed()
            if live.feed.poll_price and not label.isdigit():
                # What may have been charged for waits for the next poll.
                with pytest.raises(FeedError):
                    live.latest()
            assert values(live) == {12}, (path, label)


def test_a_lasting_fault_is_an_error_that_names_the_service(server, feed, name):
    for fault in status(403), status(500), faults.empty, faults.hang, faults.endless:
        server.route(".*", fault)
        with pytest.raises(FeedError, match=all_feeds()[name].title):
            feed(
                attempts=1, timeout_s=0.05 if fault is faults.hang else 5, max_reply_mb=0.5
            ).latest()


def test_two_pollutants_repeat_no_request(server, feed, name):
    feed().latest()
    alone = len(server.requests)
    server.requests.clear()
    both = feed().for_pollutants([POLLUTANTS[pollutant] for pollutant in VALUES])
    assert [values(live) for live in both.values()] == [{12}, {20}]
    # These have no request for several pollutants' values at once.
    apart = name in ("luchtmeetnet", "openaq_stations", "openaq_sensors")
    assert len(server.requests) == alone + apart


def test_two_pollutants_share_a_failure(server, feed, name):
    server.route(".*", status(403))
    for live in feed().for_pollutants([POLLUTANTS[pollutant] for pollutant in VALUES]).values():
        with pytest.raises(FeedError, match="403"):
            live.latest()
    assert len(server.requests) == 1 + (name == "luchtmeetnet")
