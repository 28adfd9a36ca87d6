"""AirGradient, on synthetic replies."""

import json

import pytest

from geocal.feeds import FeedError, read_saved_reply
from tests.feeds.replies import utc
from tests.feeds.synthetic import AIRGRADIENT_PATH
from tests.feeds.synthetic import airgradient_device as device


def test_raw_values_are_read_and_names_are_not(server, connect, tmp_path):
    path = tmp_path / "reply.json"
    path.write_text(json.dumps([device(), device(2, pm02=None, rhum=None)]))
    server.route(AIRGRADIENT_PATH, path)
    for batch in connect("airgradient").latest(), read_saved_reply(path):
        first = batch.readings.iloc[0]
        assert first[["id", "value", "rh", "temperature"]].tolist() == ["1", 12, 55, 21.5]
        assert first["time"] == batch.made_at == utc("2025-06-01 12:18")
        assert batch.readings["flag"].tolist() == ["ok", "missing"]
        assert (batch.feed.name, batch.feed.first_steps) == ("airgradient", {"pm25": "epa"})
        assert "Ada" not in batch.readings.to_csv()


def test_only_the_regions_live_devices_are_kept_and_doubt_means_indoors(server, connect):
    devices = [
        device(1),
        device(2, model="I-9PSL"),
        device(3, model=None),
        device(4, offline=True),
        device(5, longitude=100.5),
        device(6, longitude=None, latitude=None),
        {"locationId": 7},
    ]
    server.route(AIRGRADIENT_PATH, devices)
    readings = connect("airgradient", box=(23, 42, 24, 43)).latest().readings
    assert readings["id"].tolist() == ["1", "2", "3"]
    assert readings["indoor"].tolist() == [False, True, True]


def test_control_characters_in_a_name_and_a_stray_ending_are_forgiven(server, connect):
    reply = json.dumps([device()]).replace("balcony", "bal\tcony\x01").encode()
    server.route(AIRGRADIENT_PATH, reply + b'"}]')
    assert connect("airgradient").latest().readings["value"].tolist() == [12]
    for wrong in reply * 2, b"[]":
        server.route(AIRGRADIENT_PATH, wrong)
        with pytest.raises(FeedError, match="The reply"):
            connect("airgradient").latest()
