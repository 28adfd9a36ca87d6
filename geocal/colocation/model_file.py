"""Model files: a skops archive that holds one JSON text and arrays of numbers, and nothing else.

No class of geocal or scikit-learn is named in a way that the file could import, so loading runs
no code from it, and it does not depend on the release that wrote it.
"""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geocal.colocation import estimators
from geocal.colocation.calibrator import Calibrator, Features, Levelling
from geocal.colocation.intervals import FixedInterval, Interval
from geocal.colocation.model import Description, Model
from geocal.colocation.rows import LEVELS
from geocal.errors import InputError
from geocal.storage import replacing

# Format 2 brought intervals that grow with novelty and time, and `steady_s`. Format 3 brought
# each device's gains, interval and scores.
FORMAT = 3
# skops' own defaults trust far more than this, so the file's list of types is checked first.
TRUSTED_TYPES = frozenset(("builtins.dict", "builtins.list", "builtins.str", "numpy.ndarray"))
LARGEST_BYTES = 1 << 30
ESTIMATORS = {name: getattr(estimators, name) for name in estimators.__all__}


def save_model(model: Model, path: str | Path) -> None:
    """Write a model to a file, whole or not at all.

    Parameters
    ----------
    model : Model
        From `fit` or `load_model`.
    path : str or Path
        The file, by custom ending in `.skops`. One that exists is replaced.

    Examples
    --------
    >>> from geocal.colocation import load_model
    >>> save_model(load_model("no2.skops"), "copy.skops")
    """
    # It imports all of scikit-learn, which a comparison need not wait for.
    import skops.io

    calibrator = model.calibrator
    arrays = []

    def plain(value: Any) -> Any:
        if isinstance(value, estimators.Regressor):
            return {"$estimator": type(value).__name__, "$state": vars(value)}
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {"$array": len(arrays) - 1}
        return value.item()

    content = {
        "format": FORMAT,
        "description": model.description.model_dump(),
        "interval": asdict(model.interval),
        "features": asdict(calibrator.features),
        "zeros": calibrator.levelling and asdict(calibrator.levelling),
        "estimator": calibrator.estimator,
    }
    stored = {"geocal_model": json.dumps(content, default=plain), "arrays": arrays}
    with replacing(Path(path)) as scratch:
        skops.io.dump(stored, scratch, compression=zipfile.ZIP_DEFLATED)


def load_model(path: str | Path) -> Model:
    """Read a model, without running any code from its file.

    Files of format 2 have no gains. Those of format 1 also have an interval that depends only on
    the concentration. Fit again to get the present ones.

    Parameters
    ----------
    path : str or Path
        A file that `save_model` or `geocal colocate fit` wrote, in this release or an earlier one.

    Returns
    -------
    Model

    Examples
    --------
    >>> load_model("no2.skops").unit
    'ppb'
    """
    import skops.io

    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}. Make one with geocal colocate fit.")
    try:
        _check_types(Path(path))
        stored = skops.io.load(path, trusted=[])
        found = json.loads(stored["geocal_model"])["format"]
        if found > FORMAT:
            raise InputError(
                f"{path} is a model file of format {found}, and this geocal reads up to {FORMAT}. "
                "Upgrade geocal."
            )
        return _model(stored["geocal_model"], stored["arrays"])
    except (InputError, PermissionError):
        raise
    # A damaged archive can fail in any way, and every way has the same remedy.
    except Exception as error:
        raise InputError(
            f"{path} is not a geocal model file, or is damaged ({type(error).__name__}: "
            f"{str(error)[:200]}). Make one with geocal colocate fit."
        ) from None


def _check_types(path: Path) -> None:
    def check(node: dict[str, Any]) -> dict[str, Any]:
        if "__loader__" in node:
            name = f"{node['__module__']}.{node['__class__']}"
            if name not in TRUSTED_TYPES:
                raise ValueError(f"it holds the untrusted type {name}")
        return node

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > LARGEST_BYTES:
            raise ValueError("it unpacks to over 1 GB")
        json.loads(archive.read("schema.json"), object_hook=check)


def _model(text: str, arrays: list[np.ndarray]) -> Model:
    def revive(node: dict[str, Any]) -> Any:
        if node.keys() == {"$array"}:
            return arrays[node["$array"]]
        if node.keys() == {"$estimator", "$state"}:
            estimator = object.__new__(ESTIMATORS[node["$estimator"]])
            vars(estimator).update(node["$state"])
            return estimator
        return node

    content = json.loads(text, object_hook=revive)
    levelling = content["zeros"] and Levelling(**content["zeros"])
    kind = FixedInterval if "constant" in content["interval"] else Interval
    model = Model(
        Description(**content["description"]),
        Calibrator(Features(**content["features"]), content["estimator"], levelling),
        kind(**content["interval"]),
    )
    # Parts that do not fit together should fail now, not in the middle of a run.
    index = pd.MultiIndex.from_product([[""], pd.date_range("2000", periods=2)], names=LEVELS)
    model.calibrate(pd.DataFrame(model.description.ranges, index))
    return model
