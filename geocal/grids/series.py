"""A background's many files, and the times of the fields in them."""

import glob
import re
from pathlib import Path

import pandas as pd

from geocal.errors import InputError
from geocal.grids.fields import Field
from geocal.settings.grids import Background
from geocal.times import HOUR, stamp

# The key of a background's field that has no time, and so serves every hour.
ALWAYS = "always"
DATED = r".*(?<!\d)((?:19|20)\d\d)\D?([01]\d)\D?([0-3]\d)\D{0,2}([0-2]\d)"
TO_MIDDLE = {"start": HOUR / 2, "end": -HOUR / 2, "instant": 0 * HOUR}


def is_pattern(files: str) -> bool:
    """Whether a background's `files` are a folder or a pattern, and not one file."""
    is_wild = re.search(r"[*?\[]|%[YmdH]", files) and not Path(files).is_file()
    return bool(is_wild or Path(files).is_dir())


def matching(files: str) -> list[Path]:
    pattern = f"{glob.escape(files)}/*" if Path(files).is_dir() else re.sub("%[YmdHM]", "*", files)
    found = sorted(glob.glob(pattern))  # noqa: PTH207 (it may be absolute)
    return [Path(name) for name in found if not name.endswith((".xml", ".idx", ".ovr", ".part"))]


def by_time(fields: list[Field], path: Path, settings: Background) -> dict[str, Field]:
    """A file's fields, each under the stamp of its period's middle, or under `ALWAYS`."""
    alone = path == Path(settings.files)
    keyed = {}
    for field in fields:
        if field.time and (len(fields) > 1 or not alone):
            key = stamp(field.time + TO_MIDDLE[settings.stamp or "instant"])
        elif alone:
            key = ALWAYS
        else:
            key = stamp(_named_time(path, settings.files) + TO_MIDDLE[settings.stamp or "start"])
        keyed[key] = field
    return keyed


def _named_time(path: Path, pattern: str) -> pd.Timestamp:
    shape = DATED
    codes = "YmdH"
    if "%H" in pattern:
        shape = re.escape(str(Path(pattern))).replace(r"\*", ".*").replace(r"\?", ".")
        shape = re.sub("%[mdHM]", r"(\\d\\d)", shape.replace("%Y", r"(\d{4})"))
        codes = "".join(re.findall("%([YmdHM])", pattern))
    try:
        numbers = re.findall(shape, str(path))[0]
        parts = {code: numbers[codes.index(code)] for code in "YmdH"}
        return pd.Timestamp("{Y}-{m}-{d}T{H}:00Z".format(**parts))
    except (LookupError, ValueError):
        raise InputError(
            f"The name of {path} gives no hour. Use a pattern such as model_%Y%m%d_%H.tif, in UTC."
        ) from None
