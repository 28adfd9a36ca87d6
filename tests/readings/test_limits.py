"""Small files that would take vast memory or time are refused, with the limit that they pass."""

import bz2
import gzip
import json
import lzma
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from geocal.errors import InputError
from geocal.feeds import read_saved_reply
from geocal.readings import limits, naming_errors, read_boundary, read_readings
from tests.readings.forms import HEADER, ROW, saved

TOP = f"{HEADER}{ROW}1\n"
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    for name, limit in ("BYTES_UNPACKED", 500_000), ("CELLS", 20_000), ("BLANK_ROWS", 1000):
        monkeypatch.setattr(limits, f"MOST_{name}", limit)
    monkeypatch.setattr(limits, "MOST_ZIP_MEMBERS", 20)


def refused(path, things, read=read_readings):
    with pytest.raises(InputError, match=rf"{path.name}.*over the limit of [\d,]+ {things}"):
        read(path)


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.xlsx", "a.parquet"])
def test_every_compression_has_a_limit(tmp_path, name, suffix):
    (path := tmp_path / f"{name}.{suffix}").write_bytes(PACKERS[suffix](b"\n" * 600_000))
    refused(path, "unpacked bytes")


@pytest.mark.parametrize(
    ("name", "text", "things"),
    [
        ("a.json", "[" + "{}," * 50_000 + "{}]", "cells"),
        ("a.jsonl", "{}\n" * 50_000, "cells"),
        ("a.json", json.dumps([{n: 1} for n in range(200)]), "cells"),
        ("a.csv", TOP + "\n" * 2000, "blank rows"),
        ("a.csv", TOP + ",\n" * 2000, "blank rows"),
        ("a.csv", "id" + "," * 300_000, "columns"),
        ("a.csv", "id" + "," * 30_000, "columns with no header"),
        ("a.csv", "id" + ",a" * 100 + "\n1" * 1000, "cells"),
    ],
    ids=lambda each: each[:12],
)
def test_text_that_is_mostly_nothing(tmp_path, name, text, things):
    (path := tmp_path / f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    refused(path, things)


def test_zip_files(tmp_path):
    path = tmp_path / "a.zip"
    refused(zipped(path, {"a.csv": TOP + "\n" * 600_000}), "unpacked bytes")
    refused(zipped(path, {"a.shp": "\0" * 600_000}), "unpacked bytes", read_boundary)
    refused(zipped(path, {f"{n}.csv": "" for n in range(21)}), "files")


def test_saved_replies_and_boundaries(tmp_path):
    reply = b'[{"device_id": 1, "timestamp": 1, "gps_lat": 1, "gps_lon": 1, "s_d0": 1}'
    (path := tmp_path / "a.json.gz").write_bytes(gzip.compress(reply + b",{}" * 50_000 + b"]"))
    refused(path, "cells", read_saved_reply)
    features = [{"type": "Feature", "geometry": None, "properties": {n: 1}} for n in range(200)]
    layer = json.dumps({"type": "FeatureCollection", "features": features})
    refused(saved(tmp_path, layer, "a.geojson"), "cells", read_boundary)


def test_sheets_that_span_too_many_cells(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["ZZ1000"] = 1
    workbook.save(tmp_path / "a.xlsx")
    refused(tmp_path / "a.xlsx", "cells")
    repeated = (
        '<table:table><table:table-row table:number-rows-repeated="1000"><table:table-cell '
        'table:number-columns-repeated="99" office:value="1"/></table:table-row></table:table>'
    )
    refused(zipped(tmp_path / "a.ods", {"content.xml": repeated}), "cells")
    shared = {
        "xl/sharedStrings.xml": f"<sst><si><t>a</t></si><si><t>{'x' * 9000}</t></si></sst>",
        "xl/sheet.xml": "<row>" + '<c t="s"><v>1</v></c>' * 100 + "</row>",
    }
    refused(zipped(tmp_path / "a.xlsx", shared), "unpacked bytes")
    long_text = repeated.replace("1000", "9").replace("/>", f">{'x' * 9000}</table:table-cell>")
    refused(zipped(tmp_path / "a.ods", {"content.xml": long_text}), "unpacked bytes")
    far_row, number = b"\0\4" + (999_999).to_bytes(4, "little"), b"\2\x0c" + bytes(12)
    refused(zipped(tmp_path / "a.xlsb", {"xl/worksheets/sheet1.bin": far_row + number}), "cells")


@pytest.mark.parametrize(
    ("cells", "things"),
    [
        (pa.nulls(600_000, pa.int8()), "unpacked bytes"),
        (pa.array(["x" * 1000] * 10_000), "unpacked bytes"),
        (pa.array([np.zeros(100_000)]), "cells"),
    ],
)
def test_parquet_files_that_repeat_themselves(tmp_path, cells, things):
    pq.write_table(pa.table({"id": cells}), path := tmp_path / "a.parquet")
    refused(path, things)


def test_lack_of_memory_names_the_file():
    with pytest.raises(InputError, match=r"a\.csv does not fit"), naming_errors("a.csv"):
        raise MemoryError
