"""Download one URL within limits of time, size and redirects.

The name is resolved once, the address rule is applied to the answers, and the request goes to one of those
numbers, also through a proxy. So a name cannot change its address between check and use.
"""

import asyncio
import gzip
import io
import re
import socket
import ssl
import threading
import time
import urllib.request
import zlib
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, urljoin

import anyio.to_thread
import httpx2

from capsule_core import Caller, Effect, __version__
from capsule_plugins.knowledge.actions import Fetch
from capsule_plugins.knowledge.settings import FetchSettings
from capsule_plugins.knowledge.web.addresses import FetchError, Url, allows_by_name, how_to_allow, parse_url, refusal

_MOST_REDIRECTS = 10
_DEFAULT_HEADERS = {
    "user-agent": f"capsule/{__version__}",
    "accept": "text/markdown, text/html;q=0.9, application/json;q=0.9, */*;q=0.8",
    "accept-encoding": "gzip, deflate",
}
# Any other header may be a credential, whatever its name.
_SAFE_FOR_ANY_HOST = ("accept", "accept-encoding", "accept-language", "user-agent")


class Response(NamedTuple):
    url: Url
    status: int
    headers: Mapping[str, str]
    """By lower-case name. The values of a repeated header are joined with commas."""
    body: bytes
    redirects: tuple["Response", ...] = ()
    """The answers that led to this one."""


def checked_headers(given: Mapping[str, str]) -> dict[str, str]:
    """Give the caller's headers by lower-case name, or refuse one that HTTP cannot carry."""
    for name, value in given.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise FetchError("A header's name is not valid. Give headers as {name: value}, without colons.")
        if re.search(r"[^\t\x20-\x7e\xa0-\xff]", value.strip()):
            raise FetchError(f"The header {name} holds a line break or a character outside Latin-1. Remove it.")
    return {name.lower(): value.strip() for name, value in given.items()}


class Download:
    """One GET with its redirects. The headers in *conditions* go only to the address *cached_url*."""

    def __init__(
        self, limits: Fetch, settings: FetchSettings, caller: Caller, cached_url: str, conditions: Mapping[str, str]
    ) -> None:
        self._limits, self._settings, self._caller = limits, settings, caller
        self._cached_url, self._conditions = cached_url, conditions

    def get(self, url: Url, headers: Mapping[str, str], cancelled: threading.Event) -> Response:
        """Give the final answer, or raise `FetchError` with the cause."""
        try:
            return asyncio.run(self._until_deadline(url, headers, cancelled))
        except (TimeoutError, httpx2.TimeoutException):
            raise FetchError(f"No full answer in {self._limits.timeout_ms:,} ms. Raise timeout_ms.") from None
        except (OSError, httpx2.NetworkError) as error:
            raise FetchError(_explain_failed_connection(error)) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, zlib.error, ValueError) as error:
            kind = type(error).__name__
            raise FetchError(f"The server's answer is broken or cut short ({kind}). Try again.") from None

    async def _until_deadline(self, url: Url, headers: Mapping[str, str], cancelled: threading.Event) -> Response:
        # A socket's time-out starts anew with each byte, so a dripping server would never meet it.
        deadline = time.monotonic() + self._limits.timeout_ms / 1000
        task = asyncio.create_task(self._follow_redirects(url, headers))
        while not cancelled.is_set():
            await asyncio.wait([task], timeout=0.05)
            if task.done():
                return task.result()
            if time.monotonic() > deadline:
                raise TimeoutError
        task.cancel()
        raise FetchError("The call was cancelled.")

    async def _follow_redirects(self, url: Url, given: Mapping[str, str]) -> Response:
        headers = {**_DEFAULT_HEADERS, **({"authorization": url.authorization} if url.authorization else {}), **given}
        redirects: list[Response] = []
        while len(redirects) <= _MOST_REDIRECTS:
            conditions = self._conditions if url.shown == self._cached_url else {}
            try:
                response, location = await self._request(url, {**headers, **conditions})
            except FetchError as error:
                raise FetchError(f"Redirected to {url.shown}. {error}" if redirects else str(error)) from None
            if location is None:
                return response._replace(redirects=tuple(redirects))
            redirects.append(response)
            try:
                following = parse_url(urljoin(url.origin + url.target, location))
            except FetchError as error:
                raise FetchError(f"The server redirects to an address that is refused. {error}") from None
            self._caller.require(Effect.NETWORK, following.shown)
            upgraded = (url.host, url.port, following.scheme, following.port) == (following.host, 80, "https", 443)
            if following.origin != url.origin and not upgraded:
                headers = {name: headers[name] for name in _SAFE_FOR_ANY_HOST if name in headers}
            url = following
        raise FetchError(f"More than {_MOST_REDIRECTS} redirects, which may be a loop. Check the address.")

    async def _request(self, url: Url, headers: Mapping[str, str]) -> tuple[Response, str | None]:
        """Ask each allowed address in turn until one connects. Gives the answer, and where it redirects to."""
        proxy = _proxy_for(url)
        hosts = await self._hosts(url, through_proxy=proxy is not None)
        async with httpx2.AsyncHTTPTransport(proxy=proxy) as transport:
            while True:
                request = httpx2.Request(
                    "GET",
                    url._replace(host=hosts[0]).origin + url.target,
                    headers=httpx2.Headers({"host": url.authority, **headers}, encoding="latin-1"),
                    extensions={
                        "sni_hostname": url.host,
                        "timeout": {"connect": self._limits.timeout_ms / 1000 / min(len(hosts), 4)},
                    },
                )
                try:
                    return await self._read(url, await transport.handle_async_request(request))
                except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
                    if hosts := hosts[1:]:
                        continue
                    if isinstance(error, httpx2.ProxyError):
                        advice = "" if request.url.host == url.host else f" If it goes by names: {how_to_allow(url)}"
                        raise FetchError(f"The proxy refused {request.url.host}: {str(error)[:80]}.{advice}") from None
                    if proxy and not isinstance(_root_cause(error), ssl.SSLError):
                        raise FetchError(f"The proxy {proxy.url} cannot be reached. Check its variable.") from None
                    raise

    async def _hosts(self, url: Url, *, through_proxy: bool) -> list[str]:
        """Give what may be connected to for *url*: its allowed addresses, or its name for a proxy to resolve."""
        if through_proxy and allows_by_name(url, self._settings):
            return [url.host]
        try:
            answers = await anyio.to_thread.run_sync(
                lambda: socket.getaddrinfo(url.host, url.port, type=socket.SOCK_STREAM), abandon_on_cancel=True
            )
        except socket.gaierror:
            if not through_proxy:
                raise FetchError("The host's name was not found. Check the address and the network.") from None
            answers = []
        refusals = {str(answer[4][0]): refusal(str(answer[4][0]), url, self._settings) for answer in answers}
        allowed = [address for address, refused in refusals.items() if not refused]
        if refusals and not allowed:
            raise FetchError(next(iter(refusals.values())))
        if through_proxy and url.scheme == "http" and allowed != [url.host]:
            # Without a tunnel the proxy needs the name, and may resolve it to an address that was not checked.
            raise FetchError(f"A proxy hides where plain http leads. Use https. {how_to_allow(url)}")
        # Where only the proxy can resolve names, the certificate still has to prove this one.
        return allowed or [url.host]

    async def _read(self, url: Url, answer: httpx2.Response) -> tuple[Response, str | None]:
        headers = httpx2.Headers(answer.headers, encoding="latin-1")
        response = Response(url, answer.status_code, dict(headers), b"")
        if answer.has_redirect_location:
            visible_ascii = "".join(map(chr, range(33, 127)))
            return response, quote(headers.get_list("location")[0], encoding="latin-1", safe=visible_ascii)
        if answer.status_code == 304:
            return response, None
        largest, received = self._limits.max_bytes, bytearray()
        too_large = FetchError(f"The body is over {largest:,} bytes. Raise max_bytes, or download it to a file.")
        if int(headers.get("content-length", 0)) > largest:
            raise too_large
        async for piece in answer.aiter_raw():
            received += piece
            if len(received) > largest:
                raise too_large
        body = bytes(received)
        for encoding in reversed(headers.get("content-encoding", "").lower().replace(",", " ").split()):
            if body and encoding != "identity" and len(body := _decompress(body, encoding, largest)) > largest:
                raise too_large
        return response._replace(body=body), None


def _proxy_for(url: Url) -> httpx2.Proxy | None:
    """Give the proxy that `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, or the system, choose."""
    proxies = urllib.request.getproxies()
    chosen = proxies.get(url.scheme) or proxies.get("all")
    if not chosen or urllib.request.proxy_bypass(url.authority):
        return None
    try:
        return httpx2.Proxy(chosen if "://" in chosen else f"http://{chosen}")
    except (ValueError, httpx2.InvalidURL):
        variable = f"{url.scheme if url.scheme in proxies else 'all'}_proxy".upper()
        raise FetchError(f"{variable} is no http, https or socks5 address. Write it as http://host:port.") from None


def _root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        if isinstance(error, ssl.SSLError):
            break
        error = cause
    return error


def _explain_failed_connection(error: Exception) -> str:
    cause = _root_cause(error)
    if isinstance(cause, ssl.SSLCertVerificationError):
        reason = getattr(cause, "verify_message", str(cause)).rstrip(".")
        return f"The server's certificate is not trusted: {reason}. SSL_CERT_FILE can name your own authority."
    return f"The connection failed: {getattr(cause, 'strerror', None) or cause}. Check the address."


def _decompress(data: bytes, encoding: str, largest: int) -> bytes:
    """Give at most one byte more than *largest*. httpx2's own decoders pass cut and unknown encodings silently."""
    if encoding in ("gzip", "x-gzip"):
        try:
            with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
                return file.read(largest + 1)
        except (EOFError, gzip.BadGzipFile):
            raise zlib.error from None
    if encoding != "deflate":
        raise FetchError(f"The body is encoded as {encoding[:20]!r}. Only gzip and deflate are read.")
    # Some servers leave out zlib's header, whose first byte names method 8.
    inflater = zlib.decompressobj(zlib.MAX_WBITS if data[0] & 0x0F == 8 else -zlib.MAX_WBITS)
    body = inflater.decompress(data, largest + 1)
    if len(body) <= largest and not inflater.eof:
        raise zlib.error
    return body
