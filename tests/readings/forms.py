"""What the reader's tests share: writing a file, and comparing readings."""

import pandas as pd

from geocal.pollutants import POLLUTANTS
from geocal.readings import hourly_means, read_readings
from geocal.settings import FileOptions

HEADER = "id,time,lon,lat,pm25\n"
ROW = "a,2024-03-13T08:00Z,8.5,47.25,"


def read(source, pollutant="pm25", role=None, notes=None, **options):
    chosen = FileOptions(**options)
    return read_readings(source, chosen, POLLUTANTS[pollutant], role=role, notes=notes)


def saved(folder, text, name="table.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding))
    return path


def stamps(readings):
    return readings["time"].dt.strftime("%Y-%m-%d %H:%M").tolist()


def assert_same(found, expected, columns=("id", "time", "lon", "lat", "value")):
    found, expected = (
        table[list(columns)]
        .astype({"time": "datetime64[us, UTC]", "id": "str"})
        .sort_values(["id", "time"], ignore_index=True)
        for table in (found, expected)
    )
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-9, atol=1e-7)


def hours(source, pollutant="pm25", **options):
    """Each good hourly mean as `id day hour value`, with the hour's start in UTC."""
    means = hourly_means(read(source, pollutant, **options), pollutant)
    good = means[means["flag"] == "ok"]
    return [f"{row.id} {row.time:%d %H} {row.value:.4g}" for row in good.itertuples()]
