"""Through a caching proxy on loopback, a revised hour is never mixed with the old one."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.publish.web.hours import hour, publish

OLD, NEW = ("20.0", "18.0 to 24.0"), ("60.0", "58.0 to 64.0")


class Proxy(BaseHTTPRequestHandler):
    """Keeps every reply for ever, and tells the browser to do the same."""

    def do_GET(self):
        server = self.server
        if (key := server.key(self.path)) not in server.kept:
            try:
                with build_opener(ProxyHandler({})).open(server.origin + self.path[1:]) as reply:
                    server.kept[key] = reply.headers["Content-Type"], reply.read()
            except HTTPError as error:
                return self.send_error(error.code)
        kind, body = server.kept[key]
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Cache-Control", "max-age=31536000")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(tmp_path, serve):
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.origin = serve(publish(tmp_path / "maps", hour(2, 10), hour(3, 20)).public)
        server.kept, server.key = {}, lambda path: path
        server.address = f"http://127.0.0.1:{server.server_port}/#place=25,121.5"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def reading(visitor):
    return visitor.text(".value"), visitor.text(".range")[11:-6]


def test_a_revision_comes_through_whole(proxy, tmp_path, visit):
    early = visit(proxy.address)
    assert reading(early) == OLD
    publish(tmp_path / "maps", hour(3, 60))
    # As during an upload, when the list is new and a part is not yet.
    version = (tmp_path / "maps/hours.js").read_text().split('"version":"')[-1][:12]
    old_path = next(path for path in proxy.kept if "0300Z/map/low" in path)
    proxy.kept[old_path[:-12] + version] = proxy.kept[old_path]
    assert reading(visit(proxy.address, now="2025-01-15T04:40Z")) == NEW
    # The open page asks for a part of the old revision, which is gone.
    early.page.check("[value=raw]")
    assert reading(early.settled()) == NEW


def test_a_cache_that_ignores_queries_gives_the_old_hour_or_none(proxy, tmp_path, visit):
    proxy.key = lambda path: path.partition("?")[0]
    early = visit(proxy.address)
    publish(tmp_path / "maps", hour(3, 60))
    assert reading(visit(proxy.address)) == OLD
    for name in "/hours.js", "/hours/20250115T0300Z/map/estimate-0-0.js":
        del proxy.kept[name]
    late = visit(proxy.address)
    assert "could not be loaded" in late.text("#notices") and not late.page.is_visible(".value")
    early.waits_a_minute()
    assert reading(early.sees("#notices", "could not be loaded")) == OLD
