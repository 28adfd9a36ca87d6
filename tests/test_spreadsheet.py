import csv
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from geocal.readings import read_readings
from geocal.settings import FileOptions
from geocal.spreadsheet import csv_writer, read_csv, write_csv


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


def test_only_a_file_that_is_not_ascii_gets_a_mark_and_row_numbers(tmp_path):
    table = pd.DataFrame({"id": ["a", "臺北\nZürich"], "row": [7, 8]})
    write_csv(table[:1], path := tmp_path / "t.csv")
    assert path.read_bytes() == b"id,row\na,7\n"

    with csv_writer(path) as write:
        write(table[:1])
        write(table[1:])
    assert path.read_bytes().decode() == '\ufeffrow,id,row\n1,a,7\n2,"臺北\nZürich",8\n'
    with path.open(encoding="utf-8", newline="") as file:
        assert [row["id"] for row in csv.DictReader(file)] == table["id"].tolist()
    pd.testing.assert_frame_equal(read_csv(path), table)


def test_row_numbers_are_no_instrument(tmp_path):
    write_csv(pd.DataFrame({"id": ["Zürich"], "lon": 8, "lat": 47}), places := tmp_path / "p.csv")
    write_csv(pd.DataFrame({"time": ["2024-03-13T08:00Z"], "Zürich": 5}), tmp_path / "t.csv")
    readings = read_readings(tmp_path / "t.csv", FileOptions(positions=places))
    assert readings[["id", "value"]].to_numpy().tolist() == [["Zürich", 5]]
