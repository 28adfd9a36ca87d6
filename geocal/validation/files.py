"""The three files of a validation. Only geocal's own are ever replaced."""

import os
from codecs import BOM_UTF8
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from geocal.errors import InputError
from geocal.publish.ownership import is_report
from geocal.spreadsheet import write_csv
from geocal.storage import local_path, replacing, write_text
from geocal.validation.comparison import PREDICTION_COLUMNS, HeldOutMethods
from geocal.validation.page import render
from geocal.validation.scoring import COLUMNS

PAGE, SCORES, PREDICTIONS = "validation.html", "scores.csv", "predictions.csv"
DECIMALS = 4


def check_out(out: str | Path) -> Path:
    """The folder, unless writing there would fail or replace somebody's file. Writes nothing."""
    folder = local_path(out)
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file. Give `out` a folder.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"{existing} cannot be written to. Give `out` another folder.")
    for path in (folder / name for name in (PAGE, SCORES, PREDICTIONS)):
        if path.is_symlink() or (path.exists() and not _is_ours(path)):
            raise InputError(
                f"{path} was not written by geocal, which would replace it. Move it away, or give "
                "`out` a folder of its own."
            )
    return folder


def write_files(found: HeldOutMethods, out: str | Path) -> Path:
    page = render(found)
    folder = check_out(out)
    with replacing(folder / SCORES) as scores, replacing(folder / PREDICTIONS) as predictions:
        _write_table(found.scores, scores)
        _write_table(found.predictions, predictions)
    write_text(folder / PAGE, page)
    return folder / PAGE


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.name == PAGE:
        return is_report(path)
    columns: Sequence[str] = COLUMNS if path.name == SCORES else PREDICTION_COLUMNS
    with path.open("rb") as file:
        return file.readline(1000).removeprefix(BOM_UTF8).strip() == ",".join(columns).encode()


def _write_table(table: pd.DataFrame, path: Path) -> None:
    # Their columns are fixed, so none numbers the rows.
    write_csv(
        table.round(dict.fromkeys(table.select_dtypes(float), DECIMALS)), path, numbered=False
    )
