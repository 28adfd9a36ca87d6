"""A folder in object storage, or anywhere else that fsspec reaches."""

import gzip
import json
import mimetypes
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from posixpath import dirname, splitext
from typing import Any, TypeVar

from geocal.errors import GeocalError, InputError
from geocal.storage import write_bytes

Item = TypeVar("Item")
Result = TypeVar("Result")

# Of the manifest and the state. A machine that reads only format 1 cannot tell that it is stale.
FORMAT = 2
# Requests that are under way at once, where the storage allows more than one.
CONNECTIONS = 16
BUCKETS = {"s3", "gs", "az"}
OTHER_SPELLINGS = {"s3a": "s3", "gcs": "gs", "abfs": "az", "local": "file"}
# R2, B2 and Google's S3 interface are reported to reject the checksums that botocore adds unasked.
S3_CHECKSUMS = {
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
}
# Python's own table, since the system's differs between machines.
_TYPES = mimetypes.MimeTypes().types_map[True] | {
    ".geojson": "application/geo+json",
    ".gpkg": "application/geopackage+sqlite3",
    ".gz": "application/gzip",
    ".js": "text/javascript",
    ".parquet": "application/vnd.apache.parquet",
    ".qml": "application/xml",
    ".webp": "image/webp",
    ".atom": "application/atom+xml",
}
# The failures that trying again does not mend.
_REMEDIES: dict[Any, str] = {
    ImportError: 'A package is missing. pip install "geocal[sync]" covers folders and S3.',
    ValueError: "That is not an address that works. Give one such as s3://bucket/air.",
    PermissionError: "Check that this account may list, read, write and delete.",
    (FileNotFoundError, NotADirectoryError, FileExistsError): (
        "Check the address. geocal does not create buckets."
    ),
}


def content_type(name: str) -> str:
    """The type that a file is served with.

    >>> content_type("hours.js"), content_type("latest/pm25.tif")
    ('text/javascript; charset=utf-8', 'image/tiff')
    """
    kind = _TYPES.get(splitext(name)[1].lower(), "application/octet-stream")
    return f"{kind}; charset=utf-8" if kind.startswith("text/") else kind


def is_plain(name: str) -> bool:
    """Whether a relative path stays inside its folder on every system, and is not hidden.

    >>> [is_plain(name) for name in ("a/b.c", "a/../b", "/a", "a//b", "a/", "C:a", ".lock", "")]
    [True, False, False, False, False, False, False, False]
    """
    return not re.search(r"/[./]|[\\:]", f"/{name}/")


class Store:
    """The files under one address, by their relative names. Each write is whole or absent."""

    def __init__(self, url: str | Path, **options: Any) -> None:
        self.url = str(url)
        # An address may hold a password, or a token in its query.
        self.label = re.sub(r"(?<=://)[^/]*@|\?.*", "", self.url).rstrip("/")
        if re.match(r"(?i)https?://", self.url):
            raise InputError(
                f"{self.label} is a web address, which cannot be written to. Give the storage's "
                "own, such as s3://bucket/air, and put its server in AWS_ENDPOINT_URL."
            )
        if not self.url.strip():
            raise InputError("An address is empty. Give one such as s3://bucket/air.")
        # Mistyped or in the form that scp takes, it would be read as a folder's name.
        if re.match(r"\w{2,}:(?!//)|\w+@[\w.-]+:", self.url):
            raise InputError(f"{self.label} is not an address. Write it as s3://bucket/air.")
        with self._explaining():
            import fsspec

            protocol = fsspec.utils.get_protocol(self.url)
            self.kind = OTHER_SPELLINGS.get(protocol, protocol)
            if self.kind == "s3":
                own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
                options.setdefault("config_kwargs", S3_CHECKSUMS | own)
            self.fs, root = fsspec.url_to_fs(
                self.url, use_listings_cache=False, skip_instance_cache=True, **options
            )
        self.folder = Path(root).resolve() if self.kind == "file" else None
        self.root = self.folder.as_posix() if self.folder else root.rstrip("/")
        self.is_bucket = self.kind in BUCKETS
        if self.is_bucket and not self.root:
            raise InputError(f"{self.url} names no bucket. Give one, as in s3://bucket/air.")

    def read(self, name: str) -> bytes | None:
        # Otherwise s3fs spends a request on the size first.
        options = {"max_concurrency": 1} if self.kind == "s3" else {}
        with self._explaining(), suppress(FileNotFoundError):
            return self.fs.cat_file(f"{self.root}/{name}", **options)
        return None

    def write(self, name: str, content: bytes, cache: str = "no-store") -> None:
        path = f"{self.root}/{name}"
        kind = content_type(name)
        headers: dict[str, Any] = {
            "s3": {"ContentType": kind, "CacheControl": cache},
            "gs": {"content_type": kind, "fixed_key_metadata": {"cache_control": cache}},
        }
        with self._explaining():
            if self.folder:
                return write_bytes(Path(path), content)
            if not self.is_bucket:
                self.fs.makedirs(dirname(path), exist_ok=True)
            self.fs.pipe_file(path, content, **headers.get(self.kind, {}))

    def delete(self, name: str) -> None:
        path = f"{self.root}/{name}"
        with self._explaining(), suppress(FileNotFoundError):
            self.fs.rm_file(path)
        if self.folder:
            # This stops at the top, which holds geocal's record.
            with suppress(OSError):
                os.removedirs(dirname(path))

    def sizes(self, folder: str = "") -> dict[str, int]:
        """The size of each file at the top, or at any depth in a `folder`, by its name."""
        path = f"{self.root}/{folder}"
        with self._explaining(), suppress(FileNotFoundError):
            found = self.fs.find(path, detail=True).values() if folder else self.fs.ls(path, True)
            files = (entry for entry in found if entry["type"] != "directory")
            return {file["name"].removeprefix(f"{self.root}/"): file["size"] for file in files}
        return {}

    def read_record(self, name: str) -> dict[str, Any]:
        """One of geocal's own records; empty if it is absent."""
        if (content := self.read(name)) is None:
            return {}
        try:
            record = json.loads(gzip.decompress(content))
            if record["format"] > FORMAT:
                raise InputError(f"{self.label} was written by a newer geocal. Upgrade geocal.")
        except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.label}/{name} is damaged or is not geocal's. Put back an earlier version."
            ) from None
        return record

    def write_record(self, name: str, **facts: Any) -> None:
        self.write(name, gzip.compress(json.dumps({"format": FORMAT} | facts).encode(), 1))

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> dict[Item, Result]:
        """Do several requests at once, and give each one's result. A failure stops the rest."""
        items = list(items)
        with ThreadPoolExecutor(CONNECTIONS if self.is_bucket else 1) as pool:
            return dict(zip(items, pool.map(work, items), strict=True))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each kind of storage has errors of its own
            name = type(error).__name__
            cause = f"{self.label}: {str(error).rstrip('.') or name}."
            if "Credentials" in name:
                raise InputError(
                    f"{cause} Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
                ) from None
            for kinds, remedy in _REMEDIES.items():
                if isinstance(error, kinds):
                    raise InputError(f"{cause} {remedy}") from None
            raise GeocalError(f"{cause} Try again: the next sync carries on from here.") from None
