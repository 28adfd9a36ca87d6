"""Synthetic replies, in the shapes that the services' documentation and clients show."""

import pandas as pd

KEY = "s3cret/Key+0123-4567-89ab"
WORLD = (-180, -90, 180, 90)
AIRBOX_PATH = "/data/last-all-airbox.json"


def utc(time):
    return pd.Timestamp(time, tz="UTC")


def history(feed, start, end):
    """All of a feed's history in one table."""
    parts = [batch.readings for batch in feed.history(utc(start), utc(end))]
    return pd.concat(parts).sort_values(["time", "id"], ignore_index=True)


def device(name="A", **changes):
    return {
        "device_id": name,
        "timestamp": "2025-06-01T12:15:00Z",
        "gps_lon": 121.5,
        "gps_lat": 25.0,
        "s_d0": 12.0,
        "SiteAddr": "12 Private Lane",
        **changes,
    }


def airbox(*devices):
    return {"version": "2025-06-01T12:18:00Z", "feeds": list(devices or [device()])}


def moenv_row(site=1, stamp="2025-06-01 20:00", **changes):
    return {
        "sitename": f"site {site}",
        "siteid": str(site),
        "pm2.5": "10",
        "datacreationdate": stamp,
        "longitude": "121.5",
        "latitude": "25.0",
        **changes,
    }


def purpleair(*rows, made=1748780400):
    fields = sorted({field for row in rows for field in row}, reverse=True)
    data = [[row.get(field) for field in fields] for row in rows]
    return {"api_version": "V1", "time_stamp": made, "fields": fields, "data": data}


def purple_sensor(index=1, a=10, b=12, **changes):
    return {
        "sensor_index": index,
        "longitude": -122.4,
        "latitude": 37.7,
        "last_seen": 1748780340,
        "pm2.5_atm_a": a,
        "pm2.5_atm_b": b,
        **changes,
    }
