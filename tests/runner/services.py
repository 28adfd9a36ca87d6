"""AirBox and MOENV on loopback, answering for whatever time a fake clock shows."""

import pandas as pd

from tests.feeds.replies import AIRBOX_PATH, KEY
from tests.feeds.synthetic import (
    AIRGRADIENT_PATH,
    EEA_LIST_PATH,
    airgradient_device,
    eea_files,
    eea_list,
    eea_point,
    eea_row,
)
from tests.runner import town
from tests.runner.town import HOUR, START

MINUTE = pd.Timedelta(minutes=1)
STATIONS_PATH = "/aqx_p_4.*"
PUBLISHED_AFTER = 15 * MINUTE


class Services:
    """A sensor's reading in a snapshot is its hour's value plus the minute, so means are known."""

    def __init__(self, server, clock, home, count=8):
        self.server, self.clock, self.home = server, clock, home
        self.sensors, self.stations = town.tables(count)
        self.stations["id"] = self.stations["id"].str[-1]
        self.silent_since = {}  # by device
        self.withheld = set()  # station hours
        server.route(AIRBOX_PATH, self._snapshot)
        server.route(STATIONS_PATH, self._hourly)

    def job(self, **settings):
        return town.job(self.home, "maps", {"clock": self.clock}, **self._sources() | settings)

    def run(self, options=None, **settings):
        options = {"clock": self.clock, **(options or {})}
        return town.run(self.home, "maps", options, **self._sources() | settings)

    def run_at(self, minutes, **settings):
        """One run from cron, this many minutes after the start."""
        self.clock.time = START + minutes * MINUTE
        return self.run(**settings)

    def _sources(self):
        reach = {"url": self.server.url, "timeout_s": 5, "attempts": 2}
        return {"sensors": [{"feed": "airbox", **reach}], "stations": [{"feed": "moenv", **reach}]}

    def _snapshot(self, _):
        now = self.clock.now().floor("s")
        rows = self.sensors[self.sensors["time"] == now.floor("h")]
        devices = [
            {
                "device_id": row.id,
                "timestamp": f"{self.silent_since.get(row.id, now):%FT%TZ}",
                "gps_lon": row.lon,
                "gps_lat": row.lat,
                "s_d0": row.pm25 + now.minute / 10,
                "SiteAddr": "12 Private Lane",
                "hidden": "Y" if row.id == "sensor-0039" else "N",
            }
            for row in rows.itertuples()
        ]
        return {"version": f"{now:%FT%TZ}", "feeds": devices}

    def _hourly(self, request):
        time = self.stations["time"]
        out = (time + HOUR + PUBLISHED_AFTER <= self.clock.now()) & ~time.isin(self.withheld)
        rows = self.stations[out]
        if request.path.endswith("432"):
            rows = rows[rows["time"] == rows["time"].max()]
        records = [
            {
                "sitename": f"site {row.id}",
                "siteid": row.id,
                "pm2.5": str(row.pm25),
                "datacreationdate": f"{row.time + 9 * HOUR:%F %R}",
                "longitude": str(row.lon),
                "latitude": str(row.lat),
            }
            for row in rows.itertuples()
        ]
        return {
            "records": records,
            "__extras": {"api_key": KEY},
            "_links": {"start": request.target},
        }


def serve_europe(services):
    """The same town through AirGradient and the EEA, whose hours arrive 3 hours after their end."""
    server, clock, stations = services.server, services.clock, services.stations

    def devices(_):
        now = clock.now()
        rows = services.sensors[services.sensors["time"] == now.floor("h")]
        return [
            airgradient_device(
                row.id,
                longitude=row.lon,
                latitude=row.lat,
                pm02=row.pm25,
                timestamp=f"{now:%FT%TZ}",
            )
            for row in rows.itertuples()
        ]

    def measurements(_):
        out = stations[stations["time"] + 4 * HOUR <= clock.now()]
        stamped = out.assign(time=out["time"].dt.tz_localize(None) + HOUR).itertuples()
        return eea_files(*(eea_row(r.time, round(r.pm25, 2), f"BG/{r.id}") for r in stamped))

    places = stations.drop_duplicates("id").itertuples()
    points = (eea_point(f"BG{row.id}", row.id, lon=row.lon, lat=row.lat) for row in places)
    server.route(EEA_LIST_PATH, eea_list(*points))
    server.route("/ParquetFile", measurements)
    server.route(AIRGRADIENT_PATH, devices)
    return {
        "sensors": [{"feed": "airgradient", "url": server.url}],
        "stations": [{"feed": "eea", "url": server.url}],
    }
