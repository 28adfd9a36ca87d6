"""A web server for looking at an output folder on one's own machine."""

import logging
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from geocal.errors import InputError

LOOPBACK = "127.0.0.1"


class _PublicFiles(SimpleHTTPRequestHandler):
    """Serves the folder's files: no listings, no hidden files and no links that lead out."""

    def handle(self) -> None:
        # Browsers drop requests whenever a page is left.
        with suppress(ConnectionError):
            super().handle()

    def send_head(self) -> Any:
        # Another site can point its own name at this machine, but cannot forge this header.
        if self.headers.get("Host", "").partition(":")[0] not in (LOOPBACK, "localhost"):
            return self.send_error(HTTPStatus.FORBIDDEN, "Open this page as localhost")
        if not self._is_public(Path(self.translate_path(self.path))):
            return self.send_error(HTTPStatus.NOT_FOUND)
        # That date counts whole seconds, in which an hour can be rewritten.
        del self.headers["If-Modified-Since"]
        return super().send_head()

    def _is_public(self, path: Path) -> bool:
        try:
            page = path / "index.html" if path.is_dir() else path
            inside = page.resolve(strict=True).relative_to(self.directory)
        except (ValueError, OSError):
            return False
        return not any(name.startswith(".") for name in inside.parts)

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-cache")
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        logging.getLogger(__name__).debug(format, *args)


def public_server(folder: Path, port: int) -> ThreadingHTTPServer:
    """A server for an output folder, bound to loopback. Port 0 takes any free port."""
    if not (folder / "index.html").is_file():
        raise InputError(
            f"{folder} has no index.html. Give the folder that `geocal run` wrote, "
            "with map among its products."
        )
    try:
        return ThreadingHTTPServer(
            (LOOPBACK, port), partial(_PublicFiles, directory=str(folder.resolve()))
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another with `port`."
        ) from None
