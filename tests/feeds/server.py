"""A real HTTP server on loopback that replays replies and misbehaves on request.

    with ReplayServer() as server:
        server.route("/data/last-all-airbox.json", reply)
        server.fail(status(429, {"Retry-After": "7"}), hang)    # the next two requests
        LiveFeed(FeedSettings(feed="airbox", url=server.url), box, clock=FakeClock()).latest()

A reply is bytes, a Path, a JSON value, None for 404, a fault, or a function from a `Request` to
any of these.
"""

import json
import re
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pandas as pd

from geocal.feeds import Clock


class FakeClock(Clock):
    """Time that passes only when something sleeps."""

    def __init__(self, start):
        self.time, self.sleeps = pd.Timestamp(start), []

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.check()
        self.sleeps.append(seconds)
        self.time += pd.Timedelta(seconds=round(seconds, 6))


@dataclass
class Request:
    target: str
    path: str
    query: dict
    headers: dict  # with names in lower case
    body: object = None  # what was posted, as JSON


class Fault:
    """`act(handler, body)` answers in place of sending `body`."""

    def __init__(self, act):
        self.act = act


def status(code, headers=None, body=b""):
    return Fault(lambda handler, _: handler.send(code, body, headers))


def text(words):
    """Words in place of data, with status 200."""
    return status(200, body=words.encode())


def redirect(address):
    return status(302, {"Location": address})


def _drip(opening, drop):
    def act(handler, _):
        handler.wfile.write(opening)
        while not handler.server.closing.wait(0.01):
            handler.wfile.write(drop)

    return Fault(act)


def _cut(handler, body):
    handler.send(200, body[: len(body) // 2], {"Content-Length": len(body)})


empty = status(200)
changed_shape = status(200, body=b'{"message": "welcome to version 9", "items": []}')
hang = Fault(lambda handler, _: handler.server.closing.wait())
hang_up = Fault(lambda handler, _: None)
trickle = _drip(b"HTTP/1.1 200 OK\r\n\r\n[", b" ")
trickle_headers = _drip(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"z")
endless = _drip(b"HTTP/1.1 200 OK\r\n\r\n[", b" " * 2**20)
# The connection breaks; or the server itself had only half, and says nothing is missing.
truncated = Fault(_cut)
half_written = Fault(lambda handler, body: handler.send(200, body[: len(body) // 2]))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, unquote(address.path), dict(parse_qsl(address.query)), headers)
        if length := int(headers.get("content-length", 0)):
            request.body = json.loads(self.rfile.read(length))
        self.server.requests.append(request)
        reply = self.server.reply_to(request)
        fault = self.server.fault_for(request) or (reply if isinstance(reply, Fault) else None)
        with suppress(OSError):  # the client is free to hang up
            if fault:
                fault.act(self, b"" if isinstance(reply, Fault) else _bytes(reply))
            elif reply is None:
                self.send(404, b"Not Found")
            else:
                self.send(200, _bytes(reply))

    do_POST = do_GET

    def send(self, code, body, headers=None):
        self.send_response(code)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _bytes(reply):
    if isinstance(reply, Path):
        return reply.read_bytes()
    return reply if isinstance(reply, bytes) else json.dumps(reply).encode()


class ReplayServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.closing = [], threading.Event()
        self._routes, self._faults = {}, {}

    def route(self, pattern, reply):
        """Answer the paths that match the regular expression `pattern`."""
        self._routes.pop(pattern, None)  # the latest route wins
        self._routes[pattern] = reply

    def fail(self, *faults, path=".*"):
        """Spend one fault on each of the next requests for `path`."""
        self._faults.setdefault(path, deque()).extend(faults)

    def reply_to(self, request):
        for pattern, reply in reversed(self._routes.items()):
            if re.fullmatch(pattern, request.path):
                return reply(request) if callable(reply) else reply
        return None

    def fault_for(self, request):
        for pattern, faults in self._faults.items():
            if faults and re.fullmatch(pattern, request.path):
                return faults.popleft()
        return None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
