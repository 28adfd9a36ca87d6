"""Whatever goes wrong in reading a file is told with that file's name."""

import csv
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from geocal.errors import InputError
from geocal.settings import FileOptions

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    csv.Error,
    pa.ArrowException,
)


class MissingColumn(InputError):
    """A table lacks a column that is needed: ours of that `name`."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class FileError(InputError):
    """Bad input whose message already names its file, which holds the readings of `role`."""

    def __init__(self, message: str, role: str | None = None) -> None:
        super().__init__(message + role_hint(message, role))
        self.message, self.role = message, role


def role_hint(message: str, role: str | None) -> str:
    """A plain keyword is for every table, so advice also names the one for this table alone."""
    named = dict.fromkeys(re.findall(r"`(\w+)[=`]", message)) if role else {}
    own = [f"`{str(role)[:-1]}_{name}`" for name in named if name in FileOptions.model_fields]
    return f" For the {role} alone it is {' or '.join(own)}." if own else ""


@contextmanager
def naming_errors(origin: object, role: str | None = None) -> Iterator[None]:
    """Turn what goes wrong while a file is read into an `InputError` that starts with its name.

    Parameters
    ----------
    origin
        The file, or words for it.
    role
        "sensors" or "stations", if advice should also name the option for that kind alone.
    """
    try:
        yield
    except MemoryError:
        raise FileError(f"{origin} does not fit in this machine's memory. Split it up.") from None
    except UnicodeError:
        raise FileError(f"{origin} is in another encoding. Name it with `encoding`.") from None
    except _DAMAGE as error:
        raise FileError(f"{origin} cannot be read: {error}. Is it whole?") from None
    except FileError:
        raise
    except InputError as error:
        message = f"{origin}: {error}"
        if "no column" in message and str(origin).lower().endswith(WORKBOOKS):
            message += " If the table is on another sheet, give `sheet`."
        raise FileError(message, role) from None
