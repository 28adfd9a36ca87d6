"""Every service on loopback, written from its documentation. No reply here is a recording."""

import csv
import io
import zipfile
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tests.feeds.replies import AIRBOX_PATH, airbox, device, moenv_row, purpleair

NOW = "2025-06-01T12:20Z"
VALUES = {"pm25": 12, "pm10": 20}
EEA_LIST_PATH = "/App/AQViewer/download"
AIRGRADIENT_PATH = "/world/locations/measures/current"


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, body in files.items():
            archive.writestr(name, body)
    return content.getvalue()


def eea_point(station="BG0001A", point="SPO-1", pollutant="PM2.5", lon=23.3, lat=42.7):
    return {
        "Air Quality Station EoI Code": station,
        "Air Quality Station Name": "София, център",
        "Sampling Point Id": point,
        "Air Pollutant": pollutant,
        "Longitude": lon,
        "Latitude": lat,
        "Air Quality Station Type": "background",
    }


def eea_list(*points, damage=""):
    """`damage` is text to put before the first row."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(points[0]), quoting=csv.QUOTE_ALL)
    writer.writeheader()
    text.write(damage)
    writer.writerows(points)
    return zipped({"DataExtract.csv": text.getvalue().encode("utf-8-sig")})


def eea_row(start="2025-06-01 09:00", value=12, point="BG/SPO-1", **changes):
    return {
        "Samplingpoint": point,
        "Pollutant": 6001,
        "Start": pd.Timestamp(start),
        "End": pd.Timestamp(start) + pd.Timedelta(hours=1),
        "Value": Decimal(str(value)),
        "Unit": "ug.m-3",
        "AggType": "hour",
        "Validity": 1,
        "Verification": 3,
        **changes,
    }


def eea_files(*rows):
    """A zip with a Parquet file for each sampling point."""
    files = {}
    for point in dict.fromkeys(row["Samplingpoint"] for row in rows):
        table = pa.Table.from_pylist([row for row in rows if row["Samplingpoint"] == point])
        types = {"Value": pa.decimal128(38, 18), "Start": pa.timestamp("ns")}
        schema = pa.schema([(f.name, types.get(f.name, f.type)) for f in table.schema])
        pq.write_table(table.cast(schema), content := io.BytesIO())
        files[f"E2a/{point.replace('/', '-')}.parquet"] = content.getvalue()
    return zipped(files)


def airgradient_device(number=1, **changes):
    return {
        "locationId": number,
        "locationName": "Ada's balcony",
        "publicContributorName": "Ada",
        "latitude": 42.7,
        "longitude": 23.3,
        "timestamp": "2025-06-01T12:18:00.000Z",
        "pm02": 12,
        "pm10": 20,
        "rhum": 55,
        "atmp": 21.5,
        "offline": False,
        "model": "O-1PST",
        **changes,
    }


class PurpleAir:
    """Sends only the fields asked for, and keeps its own account of the points."""

    def __init__(self, server, clock, count=1, lon=121.5, lat=25.0):
        self.clock, self.points = clock, 0
        self.places = {n: (lon + n / 1e4, lat) for n in range(1, count + 1)}
        server.route("/sensors", self.sensors)
        server.route(r"/sensors/\d+/history", self.history)

    def sensors(self, request):
        only, now = request.query.get("show_only"), int(self.clock.now().timestamp())
        rows = []
        for number in map(int, only.split(",")) if only else self.places:
            lon, lat = self.places[number]
            known = {"longitude": lon, "latitude": lat, "last_seen": now}
            rows.append({"sensor_index": number} | self._row(request, known))
        return self._sold(rows, now)

    def history(self, request):
        first, last = (int(request.query[f"{end}_timestamp"]) for end in ("start", "end"))
        stamps = range(first, last, 60 * int(request.query["average"]))
        return self._sold([{"time_stamp": t} | self._row(request, {}) for t in stamps], last)

    def _row(self, request, known):
        known |= {"pm2.5": VALUES["pm25"], "pm10.0": VALUES["pm10"], "humidity": 50}
        fields = request.query["fields"].split(",")
        return {name: known.get(name, known.get(name.split("_")[0], 0)) for name in fields}

    def _sold(self, rows, now):
        fields = [
            name for row in rows for name in row if name not in ("sensor_index", "time_stamp")
        ]
        self.points += 5 + sum(1 + name.startswith(("pm", "hum", "temp")) for name in fields)
        return purpleair(*rows, made=now)


def serve_all(server, clock):
    """One instrument at each service, which reads `VALUES` at about `NOW`."""
    pm25, pm10 = VALUES.values()
    place = {"longitude": 121.5, "latitude": 25.0}
    server.route(AIRBOX_PATH, airbox(device(s_d1=pm10)))
    server.route("/data/last-all-epa.json", airbox(device(pm2_5=pm25, pm10=pm10)))
    server.route("/aqx_p_4.*", [moenv_row(**{"pm2.5": pm25, "pm10": pm10})])
    PurpleAir(server, clock)
    server.route(AIRGRADIENT_PATH, [airgradient_device(**place)])

    header = "AQSID,Longitude,Latitude,ValidDate,ValidTime,PM25,PM25_Unit,PM10,PM10_Unit\n"
    line = f"1,121.5,25.0,06/01/2025,11:00,{pm25},UG/M3,{pm10},UG/M3\n"
    server.route(".*_2025060111.dat", (header + line * 2).encode())

    values = [{"value_type": "P2", "value": pm25}, {"value_type": "P1", "value": pm10}]
    record = {
        "timestamp": "2025-06-01 12:18:00",
        "location": {"id": 1, **place},
        "sensor": {"id": 1, "sensor_type": {"name": "SDS011"}},
        "sensordatavalues": values,
    }
    server.route("/airrohr/.*", [record])

    def dutch(request):
        formula = request.query["formula"]
        row = {"station_number": "NL1", "formula": formula, "value": VALUES[formula.lower()]}
        data = [row | {"timestamp_measured": "2025-06-01T12:00:00+00:00"}]
        return {"pagination": {"last_page": 1}, "data": data}

    server.route("/measurements", dutch)
    server.route("/stations/NL1", {"data": {"geometry": {"coordinates": [121.5, 25.0]}}})

    sensors = [{"id": value, "parameter": {"name": name}} for name, value in VALUES.items()]
    locations = [openaq_location(sensors=sensors, isMonitor=kind) for kind in (True, False)]
    server.route("/locations", {"results": locations})
    for value in VALUES.values():
        server.route(f"/sensors/{value}/hours", {"results": [openaq_hour(value=value)]})

    points = eea_point(lon=121.5, lat=25), eea_point("BG0001A", "SPO-2", "PM10", 121.5, 25)
    server.route(EEA_LIST_PATH, eea_list(*points))
    rows = eea_row(), eea_row(value=pm10, point="BG/SPO-2", Pollutant=5)
    server.route("/ParquetFile", eea_files(*rows))


def openaq_location(**changes):
    return {
        "id": 7,
        "name": "Example",
        "provider": {"name": "AirNow"},
        "isMonitor": True,
        "isMobile": False,
        "coordinates": {"longitude": 121.5, "latitude": 25.0},
        "datetimeLast": {"utc": "2025-06-01T12:00:00Z"},
        "sensors": [{"id": 1, "parameter": {"name": "pm25"}}],
        **changes,
    }


def openaq_hour(start="2025-06-01T09:00:00Z", value=12, unit="µg/m³", flagged=False):
    return {
        "value": value,
        "parameter": {"units": unit},
        "period": {"datetimeFrom": {"utc": start}},
        "flagInfo": {"hasFlags": flagged},
    }
