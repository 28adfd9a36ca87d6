"""The one HTTP client: bounded in time, size and attempts, and discreet about keys."""

import io
import json
import logging
import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus

import httpx
import tenacity

from geocal import __version__
from geocal.feeds.cache import Cache
from geocal.feeds.clock import TICK_S, Clock
from geocal.feeds.feed import Feed, FeedError, Unavailable
from geocal.feeds.pacing import Pacer
from geocal.feeds.replies import BadReply, Garbled, from_json, unpacked, within_limit
from geocal.settings.feeds import FeedSettings

log = logging.getLogger(__name__)

MOST_REDIRECTS = 5
QUOTED_CHARACTERS = 160
THREAD_NAME = "geocal-request"

# These log whole addresses and headers, which can hold a key. Only our requests are silenced.
for _name in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy"):
    logging.getLogger(_name).addFilter(lambda _: threading.current_thread().name != THREAD_NAME)

# Loading the certificates takes longer than most requests.
_tls = cache(httpx.create_ssl_context)


@dataclass(frozen=True, repr=False)
class _Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class _Fault:
    """Why an attempt failed. It is a value, so no exception that saw the key is ever chained."""

    problem: str
    retry: bool = False
    kind: type[FeedError] = FeedError


class Client:
    """GET requests to one service, for the length of one fetch."""

    def __init__(
        self, feed: Feed, settings: FeedSettings, key: str | None, cache: Cache, clock: Clock
    ) -> None:
        self._feed, self._settings, self._key, self._clock = feed, settings, key, clock
        self._cache, self._pacer = cache, Pacer(feed, cache, clock)
        self._http: httpx.Client | None = None

    def get(
        self,
        path: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        decode: Callable[[bytes], Any] = from_json,
        optional: bool = False,
        root: str | None = None,
        kept_as: str | None = None,
    ) -> Any:
        """The decoded reply, or None if an `optional` one does not exist.

        `root` is the service's second address, if `path` is there. The `url` setting replaces both.
        With `kept_as`, what `decode` picks out is cached under that name, so it must be JSON, and
        the service sends the reply again only if it has changed.
        """
        address = f"{self._settings.url or root or self._feed.url}/{path}"
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda got: isinstance(got, _Fault) and got.retry),
            stop=tenacity.stop_after_attempt(self._settings.attempts),
            wait=tenacity.wait_exponential_jitter(max=30),
            sleep=self._clock.sleep,
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        outcome = retrying(self._attempt, address, parameters, decode, optional, kept_as)
        if isinstance(outcome, _Fault):
            attempts = retrying.statistics["attempt_number"]
            tried = f" ({attempts} attempts)" if attempts > 1 else ""
            raise self.failure(f"{address}{tried}: {outcome.problem}", outcome.kind)
        return outcome

    def failure(self, problem: str, kind: type[FeedError] = FeedError) -> FeedError:
        """An error that names the service and not the key."""
        return kind(self._without_key(f"{self._feed.title}: {problem}"))

    def close(self) -> None:
        self._hang_up()
        self._pacer.save()

    def _attempt(
        self,
        address: str,
        parameters: Any,
        decode: Callable[[bytes], Any],
        optional: bool,
        kept_as: str | None,
    ) -> Any:
        self._clock.check_and_poll()
        self._pacer.wait_turn()
        log.debug("GET %s", address)
        kept = self._cache.load(kept_as) if kept_as else None
        condition = {"If-None-Match": kept["etag"]} if kept and kept["address"] == address else {}
        reply = self._exchange(address, parameters, condition)
        if isinstance(reply, _Fault):
            return reply
        self._pacer.heed(reply.headers)
        if kept and condition and reply.status == httpx.codes.NOT_MODIFIED:
            return kept["value"]
        if optional and reply.status == httpx.codes.NOT_FOUND:
            return None
        if reply.status != httpx.codes.OK:
            return self._status_fault(reply)
        if not reply.body.strip():
            return _Fault("The reply is empty.", retry=True)
        try:
            value = decode(reply.body)
        except Garbled as error:
            # Some services report a bad key or a spent quota in words, with status 200. A
            # damaged list of devices is not quoted: it holds their owners' names.
            in_words = b"{" not in reply.body and reply.body.count(b",") < 5
            return _Fault(f"The reply {error}.{self._quoted(reply) if in_words else ''}", True)
        if kept_as and (etag := reply.headers.get("etag")) and etag.isascii():
            self._cache.store(kept_as, {"address": address, "etag": etag, "value": value})
        return value

    def _status_fault(self, reply: _Reply) -> _Fault:
        status = reply.status
        problem = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip() + "."
        problem += self._quoted(reply) if status >= 400 else ""
        if status in (401, 402, 403):
            variable = self._settings.key_env or self._feed.key_env
            remedy = f" Check the key in {variable}, and its account." if self._key else ""
            return _Fault(problem + remedy, kind=Unavailable)
        if status == httpx.codes.TOO_MANY_REQUESTS:
            return _Fault(problem, retry=True, kind=Unavailable)
        return _Fault(problem, retry=status >= 500)

    def _exchange(self, address: str, parameters: Any, headers: dict[str, str]) -> _Reply | _Fault:
        """One request, under a deadline.

        httpx limits each read but not their sum, so a trickle would hold it for ever, and a
        blocked read cannot be interrupted. Hence a thread, which can be left behind.
        """
        http = self._http = self._http or httpx.Client(
            verify=_tls(),
            timeout=self._settings.timeout_s,
            headers={"User-Agent": f"geocal/{__version__}", "Accept-Encoding": "gzip"},
        )
        done: Future[_Reply | _Fault] = Future()

        def work() -> None:
            try:
                done.set_result(self._follow(http, httpx.URL(address, params=parameters), headers))
            except BadReply as error:
                done.set_result(_Fault(f"The reply {error}.", isinstance(error, Garbled)))
            except httpx.TimeoutException:
                done.set_result(self._too_slow())
            except Exception as error:
                # The message of a protocol error quotes what was sent, so it is left out.
                cause = error if isinstance(error, httpx.NetworkError) else "a broken reply"
                problem = f"The request failed: {cause} ({type(error).__name__})."
                done.set_result(_Fault(problem, retry=True, kind=Unavailable))

        deadline = time.monotonic() + self._settings.timeout_s
        threading.Thread(target=work, name=THREAD_NAME, daemon=True).start()
        while not wait([done], TICK_S).done:
            if time.monotonic() > deadline:
                self._hang_up()
                return self._too_slow()
            self._clock.check_and_poll()
        return done.result()

    def _follow(
        self, http: httpx.Client, url: httpx.URL, headers: dict[str, str]
    ) -> _Reply | _Fault:
        feed, key = self._feed, self._key
        if feed.key_header and key:
            headers = headers | {feed.key_header: key}
        for _ in range(MOST_REDIRECTS + 1):
            if feed.key_parameter:
                url = url.copy_set_param(feed.key_parameter, key)
            with http.stream("GET", url, headers=headers) as response:
                if response.next_request is None:
                    return _Reply(response.status_code, response.headers, self._body(response))
                target = response.next_request.url
            if key and (target.scheme, target.netloc) != (url.scheme, url.netloc):
                return _Fault(
                    f"Redirected to {target.scheme}://{target.netloc.decode()}, which is not given "
                    "the key. If the service has moved there, set `url`.",
                    kind=Unavailable,
                )
            if target.scheme not in ("https", url.scheme):
                return _Fault("Redirected to an address that is not encrypted.")
            url = target
        return _Fault(f"Redirected more than {MOST_REDIRECTS} times.")

    def _body(self, response: httpx.Response) -> bytes:
        # Read raw, because httpx unpacks without a limit.
        body, limit_mb = io.BytesIO(), self._settings.max_reply_mb
        for chunk in response.iter_raw():
            body.write(chunk)
            within_limit(body.tell(), limit_mb)
        return unpacked(body.getvalue(), limit_mb)

    def _too_slow(self) -> _Fault:
        problem = f"No whole reply came within {self._settings.timeout_s:g} s."
        return _Fault(problem, retry=True, kind=Unavailable)

    def _hang_up(self) -> None:
        """Close the connections, which also ends a thread that was left behind."""
        if self._http is not None:
            self._http.close()
            self._http = None

    def _quoted(self, reply: _Reply) -> str:
        # The key goes first, or the cut could leave half of it.
        text = self._without_key(reply.body.decode(errors="replace"))[:10_000]
        words = " ".join(re.sub(r"<[^<>]*>", " ", text).split())
        words = "".join(filter(str.isprintable, words))[:QUOTED_CHARACTERS]
        return f" It says: {words}" if words else ""

    def _without_key(self, text: str) -> str:
        if not (key := self._key):
            return text
        in_json = json.dumps(key)[1:-1]
        forms = (key, quote(key), quote(key, ""), quote_plus(key), in_json.replace("/", r"\/"))
        return re.sub("|".join(map(re.escape, (*forms, in_json))), "***", text, flags=re.I)
