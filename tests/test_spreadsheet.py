import csv
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from geocal.readings import read_readings
from geocal.spreadsheet import read_csv, write_csv


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    ids = ["=1+1", "+a", "-2+3", "@SUM(A1)", " =x", "007", "-4.5"]
    table = pd.DataFrame({"id": ids, "lon": -8.5, "lat": 47.0, "pm25": -1.5, "=note": np.nan})
    write_csv(table.assign(time=pd.Timestamp("2024-03-13T08:00Z")), path := tmp_path / "t.csv")

    header, *rows = csv.reader(path.read_text().splitlines())
    assert header[4] == "'=note"
    assert [row[0] for row in rows] == ["'=1+1", "'+a", "'-2+3", "'@SUM(A1)", "' =x", "007", "-4.5"]
    assert rows[0][1:] == ["-8.5", "47", "-1.5", "", "2024-03-13T08:00:00Z"]
    assert read_readings(path)["id"].tolist()[:4] == ids[:4]


@given(st.lists(st.tuples(st.text("'=+-@\t\r\n\",; 07aé", min_size=1), st.floats()), min_size=1))
@example([("NA", 1.0)])
def test_what_is_written_reads_back(rows):
    table = pd.DataFrame(rows, columns=["station_id", "value"])
    with tempfile.TemporaryDirectory() as folder:
        write_csv(table, path := Path(folder, "t.csv"))
        pd.testing.assert_frame_equal(read_csv(path), table, check_dtype=False)
