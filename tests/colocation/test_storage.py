import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from geocal.colocation import MODELS, estimators, fit, load_model, model_file, save_model
from geocal.errors import InputError
from tests.colocation.campaigns import with_every_role

# Written from simulated data. Never write these again: add a folder for a new format.
FORMAT_1, FORMAT_2, FORMAT_3 = (Path(__file__).parent / f"format{number}" for number in (1, 2, 3))


@pytest.mark.parametrize("name", [name for name in MODELS if name != "forest"])
def test_every_model_survives_its_file(name, tmp_path):
    gas = {"airify-1": "co", "airify-2": "co", "airify-co": "co"}.get(name, "no2")
    table, campaign = with_every_role(
        "o3" if name in ("airify-5", "airify-6", "airify-o3") else gas, days=3
    )
    model = fit(campaign, name)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.apply(table), model.apply(table))
    assert loaded.description == model.description
    assert np.isfinite(loaded.apply(table).calibrated).all()


def test_files_of_format_1_still_give_the_same_values():
    expected, kinds = pd.read_csv(FORMAT_1 / "expected.csv", parse_dates=["time"]), set()
    for path in FORMAT_1.glob("*.skops"):
        model = load_model(path)
        assert_allclose(model.apply(expected, id="id").calibrated, expected[path.stem], rtol=1e-6)
        estimator = model.calibrator.estimator
        kinds |= {type(each).__name__ for each in (estimator, *getattr(estimator, "members_", ()))}
    assert kinds == set(estimators.__all__) - {"Regressor"}


def test_a_file_of_format_1_keeps_its_own_interval_even_when_saved_again(tmp_path):
    rows = pd.read_csv(FORMAT_1 / "expected.csv", parse_dates=["time"])
    stored = json.loads(skops.io.load(FORMAT_1 / "raw.skops")["geocal_model"])["interval"]
    half = stored["constant"] + stored["share"] * rows.raw
    save_model(load_model(FORMAT_1 / "raw.skops"), tmp_path / "again")
    for path in FORMAT_1 / "raw.skops", tmp_path / "again":
        found = load_model(path).apply(rows, id="id")
        assert_allclose(found.calibrated_lower, rows.raw - half)
        assert_allclose(found.calibrated_upper, rows.raw + half)


def test_a_file_of_format_2_still_gives_the_same_values_intervals_and_flags():
    expected = pd.read_csv(FORMAT_2 / "expected.csv", parse_dates=["time"])
    found = load_model(FORMAT_2 / "quadratic.skops").apply(expected, id="id")
    pd.testing.assert_frame_equal(found, expected[list(found)], rtol=1e-6)
    assert {"ok", "stuck", "unknown_zero"} <= set(found.calibrated_flag)


def test_a_file_of_format_3_still_gives_each_device_its_own_values():
    expected = pd.read_csv(FORMAT_3 / "expected.csv", parse_dates=["time"])
    found = load_model(FORMAT_3 / "auto.skops").apply(expected, id="id")
    pd.testing.assert_frame_equal(found, expected[list(found)], rtol=1e-6)
    assert {"ok", "unknown_gain"} <= set(found.calibrated_flag)


def test_using_a_model_imports_nothing_that_only_fitting_needs():
    program = (
        "import sys; from geocal.sources.first_steps import SavedModel; from pathlib import Path;"
        "SavedModel(Path(sys.argv[1]), 'pm25'); print(*sys.modules)"
    )
    command = [sys.executable, "-c", program, FORMAT_3 / "auto.skops"]
    loaded = subprocess.check_output(command, text=True).split()
    ours = {name.split(".")[2] for name in loaded if name.startswith("geocal.colocation.")}
    assert ours == {"calibrator", "estimators", "intervals", "model", "model_file", "roles", "rows"}


def test_a_newer_format_is_refused(auto, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT", 4)
        save_model(auto, tmp_path / "model")
    with pytest.raises(InputError, match=r"format 4.*Upgrade"):
        load_model(tmp_path / "model")


def test_other_files_are_refused(auto, tmp_path):
    save_model(auto, tmp_path / "whole")
    (tmp_path / "cut").write_bytes((tmp_path / "whole").read_bytes()[:2000])
    (tmp_path / "pickled").write_bytes(pickle.dumps(LinearRegression()))
    (tmp_path / "text").write_text("time,value\n")
    zipfile.ZipFile(tmp_path / "empty", "w").close()
    stored = skops.io.load(tmp_path / "whole")
    skops.io.dump(stored | {"arrays": stored["arrays"][::-1]}, tmp_path / "muddled")
    content = json.loads(stored["geocal_model"])
    content["estimator"]["$estimator"] = "Path"
    skops.io.dump(stored | {"geocal_model": json.dumps(content)}, tmp_path / "unknown")
    for name in "cut", "pickled", "text", "empty", "muddled", "unknown":
        with pytest.raises(InputError, match="not a geocal model file"):
            load_model(tmp_path / name)


def test_types_that_skops_would_trust_are_not_trusted(auto, tmp_path):
    save_model(auto, tmp_path / "model")
    stored = skops.io.load(tmp_path / "model")
    skops.io.dump(stored | {"more": LinearRegression()}, tmp_path / "model")
    with pytest.raises(InputError, match="untrusted type"):
        load_model(tmp_path / "model")
