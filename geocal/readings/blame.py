"""Whatever goes wrong in reading a file is told with that file's name."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from geocal.errors import InputError

_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


class FileError(InputError):
    """Bad input whose message already names its file."""


@contextmanager
def blamed_on(origin: object, role: str | None = None) -> Iterator[None]:
    """Put the file's name in front of what goes wrong while it is read."""
    try:
        yield
    except MemoryError:
        raise FileError(f"{origin} does not fit in this machine's memory. Split it up.") from None
    except UnicodeError:
        raise FileError(f"{origin} is in another encoding. Name it with --encoding.") from None
    except _DAMAGE as error:
        raise FileError(f"{origin} cannot be read: {error}. Is it whole?") from None
    except FileError:
        raise
    except InputError as error:
        message = f"{origin}: {error}"
        if role and (flag := re.search(r"--(columns|positions|input-crs|unit)\b", str(error))):
            message += f" For the {role}s alone it is --{role}-{flag[1]}."
        if re.search(r"\.(xls.?|ods): no column", message):
            message += " If the table is on another sheet, give --sheet."
        raise FileError(message) from None
