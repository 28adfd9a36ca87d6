"""The one HTTP client: bounded in time, size and attempts, and discreet about keys."""

import logging
import random
import re
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import httpx
from cachetools import Cache
from httpx import codes

from geocal import __version__
from geocal.feeds.cache import FeedCache
from geocal.feeds.clock import TICK_S
from geocal.feeds.endpoint import Endpoint, FeedError, Unavailable
from geocal.feeds.quotas import Price, note_pause, wait_turn
from geocal.feeds.replies import (
    BadReply,
    Garbled,
    from_json,
    unpacked,
    within_limit,
)
from geocal.settings.feeds import FeedSettings

MOST_REDIRECTS = 5
LONGEST_BACKOFF_S = 30
QUOTED_CHARACTERS = 160
THREAD_NAME = "geocal-request"

# These log whole addresses and headers, which can hold a key. Only our requests are silenced.
for _name in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy"):
    logging.getLogger(_name).addFilter(lambda _: threading.current_thread().name != THREAD_NAME)


class _Request(NamedTuple):
    """See `Client.get`."""

    address: str
    parameters: Mapping | None
    body: Any = None
    decode: Callable = from_json
    optional: bool = False
    kept_as: str = ""
    price: Price | None = None

    @property
    def name(self) -> str:
        return repr((self.address, self.parameters, self.body))


class _Reply(NamedTuple):
    status: int
    headers: Mapping
    body: bytes


@dataclass(eq=False)
class _Fault(Exception):
    """Why an attempt failed. It never leaves the client, since its traceback can hold the key."""

    problem: str
    retry: bool = False
    kind: type[FeedError] = FeedError
    reached: bool = True  # whether the service may have acted on the request


@dataclass(repr=False)
class Client:
    """Requests to one service, for the length of one fetch.

    Attributes
    ----------
    answers : Cache
        The latest replies and failures, by request, which the fetches for several pollutants
        share. They stay in memory, since some repeat the key. By default there is no room for any.
    """

    endpoint: Endpoint
    settings: FeedSettings
    cache: FeedCache
    key: str = ""
    answers: Cache = field(default_factory=partial(Cache, 0))
    _http: httpx.Client | None = None

    def get(
        self, path: str, parameters: Mapping | None = None, root: str = "", **options: Any
    ) -> Any:
        """The decoded reply to a request for `path`, with the query's `parameters`.

        Parameters
        ----------
        root : str
            The service's second address, if `path` is there. The `url` setting replaces both.
        body
            Is posted as JSON.
        decode : callable
            Takes the reply's bytes. By default they are read as JSON.
        optional : bool
            Give None for a reply that does not exist.
        kept_as : str
            What `decode` picks out is cached under this name, so it must be JSON, and the service
            sends the reply again only if it has changed.
        price : Price
            The request must fit its budget, and is not repeated once it may have been charged for.
        """
        address = f"{self.settings.url or root or self.endpoint.url}/{path}"
        request = _Request(address, parameters, **options)
        for attempt in count(1):
            try:
                return self._attempt(request)
            except _Fault as error:
                fault = error
            fault.retry &= attempt < self.settings.attempts
            if not fault.retry:
                self._share(request, fault)
                tried = f" ({attempt} attempts)" if attempt > 1 else ""
                raise self.failure(f"{address}{tried}: {fault.problem}", fault.kind)
            self.cache.clock.sleep(min(2 ** (attempt - 1) + random.random(), LONGEST_BACKOFF_S))

    def failure(self, problem: str, kind: type[FeedError] = FeedError) -> FeedError:
        """An error that names the service and not the key."""
        return kind(self._without_key(f"{self.endpoint.title}: {problem}"))

    def close(self) -> None:
        """Close the connections, which also ends a thread that was left behind."""
        if self._http:
            self._http.close()
        self._http = None

    def _share(self, request: _Request, answer: _Reply | _Fault) -> None:
        with suppress(ValueError):  # there is no room for it
            self.answers[request.name] = answer

    def _attempt(self, request: _Request) -> Any:
        shared = self.answers.get(request.name)
        if isinstance(shared, _Fault):
            raise shared
        if shared:
            return self._read(request, shared)
        self.cache.clock.check_and_poll()
        wait_turn(self.endpoint, self.cache)
        if request.price:
            return self._buy(request, request.price)
        return self._read(request, self._exchange(request))

    def _buy(self, request: _Request, price: Price) -> Any:
        """The cost is entered beforehand, in case the run is killed, and corrected afterwards."""
        now = self.cache.now()
        paid = price.expected
        price.budget.require(paid)
        price.budget.charge(paid, now)
        try:
            reply = self._exchange(request)
            paid = price.of_reply(reply.body) if reply.status == codes.OK else 0
            return self._read(request, reply)
        except _Fault as fault:
            paid *= fault.reached
            fault.retry &= not paid
            raise
        finally:
            price.budget.charge(paid - price.expected, now)

    def _read(self, request: _Request, reply: _Reply) -> Any:
        if reply.status == codes.NOT_MODIFIED and (kept := self._kept(request)):
            value = kept["value"]
        elif reply.status == codes.NOT_FOUND and request.optional:
            value = None
        elif reply.status in (codes.OK, codes.NO_CONTENT):
            value = self._decoded(request, reply)
        else:
            raise self._refusal(reply)
        self._share(request, reply)
        return value

    def _kept(self, request: _Request) -> Any:
        _, kept = self.cache.newest(request.kept_as)
        return kept and kept.get(request.address)

    def _decoded(self, request: _Request, reply: _Reply) -> Any:
        try:
            value = request.decode(reply.body)
        except Garbled as error:
            # Some services report a bad key or a spent quota in words, with status 200. A
            # damaged list of devices is not quoted: it holds their owners' names.
            in_words = not re.search(rb"[{\0]", reply.body) and reply.body.count(b",") < 5
            said = self._quoted(reply) if in_words else ""
            problem = error if reply.body.strip() else "is empty"
            raise _Fault(f"The reply {problem}.{said}", retry=True) from None
        if request.kept_as and (etag := reply.headers.get("etag")) and etag.isascii():
            self.cache.add(request.kept_as, {request.address: {"etag": etag, "value": value}})
        return value

    def _refusal(self, reply: _Reply) -> _Fault:
        status = reply.status
        problem = f"HTTP {status} {codes.get_reason_phrase(status)}.{self._quoted(reply)}"
        denied = status in (401, 402, 403)
        busy = status == codes.TOO_MANY_REQUESTS
        if denied and self.key:
            problem += f" Check the key in {self.endpoint.key_env}, and its account."
        return _Fault(problem, busy or status >= 500, Unavailable if denied or busy else FeedError)

    def _exchange(self, request: _Request) -> _Reply:
        """One request, under a deadline.

        httpx limits each read but not their sum, so a trickle would hold it for ever, and a
        blocked read cannot be interrupted. Hence a thread, which can be left behind.
        """
        http = self._http = self._http or self._connect()
        done: Future[_Reply] = Future()

        def work() -> None:
            try:
                done.set_result(self._follow(http, request))
            except Exception as error:
                done.set_exception(self._as_fault(error))

        deadline = time.monotonic() + self.endpoint.timeout_s
        threading.Thread(target=work, name=THREAD_NAME, daemon=True).start()
        while not wait([done], TICK_S).done:
            if time.monotonic() > deadline:
                self.close()
                raise self._as_fault(httpx.ReadTimeout(""))
            self.cache.clock.check_and_poll()
        reply = done.result()
        note_pause(self.endpoint, self.cache, reply.status, reply.headers)
        return reply

    def _as_fault(self, error: Exception) -> _Fault:
        if isinstance(error, _Fault):
            return error
        if isinstance(error, BadReply):
            return _Fault(f"The reply {error}.", retry=isinstance(error, Garbled))
        # The message of a protocol error quotes what was sent, so it is left out.
        cause = error if isinstance(error, httpx.NetworkError) else "a broken reply"
        problem = f"The request failed: {cause} ({type(error).__name__})."
        if isinstance(error, httpx.TimeoutException):
            problem = f"No whole reply came within {self.endpoint.timeout_s:g} s."
        reached = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
        return _Fault(problem, retry=True, kind=Unavailable, reached=reached)

    def _connect(self) -> httpx.Client:
        endpoint = self.endpoint
        tls = httpx.create_ssl_context()
        if httpx.URL(endpoint.url).host == endpoint.lax_certificate_host:
            # The chain and the host's name are still verified, as before Python 3.13.
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        contact = f" ({self.settings.contact})" if self.settings.contact else ""
        headers = {"User-Agent": f"geocal/{__version__}{contact}", "Accept-Encoding": "gzip"}
        if endpoint.key_header:
            headers[endpoint.key_header] = self.key
        return httpx.Client(verify=tls, timeout=endpoint.timeout_s, headers=headers)

    def _follow(self, http: httpx.Client, request: _Request) -> _Reply:
        """httpx would follow a redirect with the key, and read its body without a limit."""
        url = httpx.URL(request.address, params=request.parameters)
        method = "GET" if request.body is None else "POST"
        kept = self._kept(request)
        headers = {"If-None-Match": kept["etag"]} if kept else {}
        for _ in range(MOST_REDIRECTS + 1):
            if self.endpoint.key_parameter:
                url = url.copy_set_param(self.endpoint.key_parameter, self.key)
            with http.stream(method, url, headers=headers, json=request.body) as response:
                if response.next_request is None:
                    return _Reply(response.status_code, response.headers, self._body(response))
                target = response.next_request.url
            if self.key and (target.scheme, target.netloc) != (url.scheme, url.netloc):
                raise _Fault(
                    f"Redirected to {target.scheme}://{target.netloc.decode()}, which is not given "
                    "the key. If the service has moved there, set `url`.",
                    kind=Unavailable,
                    reached=False,
                )
            if target.scheme not in ("https", url.scheme):
                raise _Fault("Redirected to an address that is not encrypted.")
            url = target
        raise _Fault(f"Redirected more than {MOST_REDIRECTS} times.")

    def _body(self, response: httpx.Response) -> bytes:
        # Read raw, because httpx unpacks without a limit.
        body = bytearray()
        for chunk in response.iter_raw():
            body += chunk
            within_limit(len(body), self.settings.max_reply_mb)
        return unpacked(bytes(body), self.settings.max_reply_mb)

    def _quoted(self, reply: _Reply) -> str:
        # The key goes first, or the cut could leave half of it.
        text = self._without_key(reply.body.decode(errors="replace"))[:10_000]
        words = " ".join(re.sub(r"<[^<>]*>", " ", text).split())
        words = "".join(filter(str.isprintable, words))[:QUOTED_CHARACTERS]
        return f" It says: {words}" if words else ""

    def _without_key(self, text: str) -> str:
        # JSON may put a backslash before a character. An address may encode it, a space as a plus.
        forms = (rf"(?:\\?{re.escape(char)}|%{ord(char):02x}|\+)" for char in self.key)
        return re.sub("".join(forms), "***", text, flags=re.I) if self.key else text
