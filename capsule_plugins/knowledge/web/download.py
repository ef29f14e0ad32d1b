"""Get one URL within limits of time, size and redirects.

The name is resolved once, the rule is applied to the answers, and the socket is connected to one of those
numbers. So a name cannot change its address between check and use. For the same reason no proxy is used.
"""

import contextlib
import gzip
import http.client
import io
import re
import socket
import ssl
import threading
import time
import zlib
from collections.abc import Mapping
from concurrent.futures import Future, wait
from typing import NamedTuple
from urllib.parse import quote, urljoin

from capsule_core import __version__
from capsule_plugins.knowledge.actions import Fetch
from capsule_plugins.knowledge.settings import FetchSettings
from capsule_plugins.knowledge.web.addresses import FetchError, Url, parse_url, refusal

_REDIRECTS = (301, 302, 303, 307, 308)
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
    headers: http.client.HTTPMessage
    body: bytes


def checked_headers(given: Mapping[str, str]) -> dict[str, str]:
    for name, value in given.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise FetchError("A header's name is not valid. Give headers as {name: value}, without colons.")
        if re.search(r"[^\t\x20-\x7e\xa0-\xff]", value.strip()):
            raise FetchError(f"The header {name} holds a line break or a character outside Latin-1. Remove it.")
    return {name.lower(): value.strip() for name, value in given.items()}


class Download:
    """*conditions* are the headers of a conditional request, for the address that `shown` as *validated*."""

    def __init__(self, limits: Fetch, settings: FetchSettings, validated: str, conditions: Mapping[str, str]) -> None:
        self._limits, self._settings = limits, settings
        self._validated, self._conditions = validated, conditions
        self._deadline = time.monotonic() + limits.timeout_ms / 1000
        self._socket: socket.socket | None = None

    def get(self, url: Url, headers: Mapping[str, str], cancelled: threading.Event) -> Response:
        """Wait for a thread to do it, since neither a name look-up nor a dripping server obeys a socket's time-out."""
        outcome: Future[Response] = Future()

        def work() -> None:
            try:
                outcome.set_result(self._follow(url, headers))
            except BaseException as error:
                outcome.set_exception(error)

        if not cancelled.is_set():
            threading.Thread(target=work, daemon=True).start()
        try:
            while not wait([outcome], timeout=0.05).done:
                if cancelled.is_set():
                    raise FetchError("The call was cancelled.")
                self._time_left()
            return outcome.result()
        except TimeoutError:
            raise FetchError(f"No full answer in {self._limits.timeout_ms:,} ms. Raise timeout_ms.") from None
        except socket.gaierror:
            raise FetchError("The host's name was not found. Check the address and the network.") from None
        except ssl.SSLCertVerificationError as error:
            reason = f"The server's certificate is not trusted: {error.verify_message.rstrip('.')}."
            raise FetchError(f"{reason} SSL_CERT_FILE can name your own authority.") from None
        except OSError as error:
            raise FetchError(f"The connection failed: {error.strerror or error}. Check the address.") from None
        except (http.client.HTTPException, zlib.error, ValueError) as error:
            raise FetchError(
                f"The server's answer is broken or cut short ({type(error).__name__}). Try again."
            ) from None
        finally:
            self._deadline = 0
            if self._socket:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def _follow(self, url: Url, given: Mapping[str, str]) -> Response:
        headers = {**_DEFAULT_HEADERS, **({"authorization": url.authorization} if url.authorization else {}), **given}
        for hop in range(_MOST_REDIRECTS + 1):
            try:
                response = self._request(url, {**headers, **(self._conditions if url.shown == self._validated else {})})
            except FetchError as error:
                if hop:
                    raise FetchError(f"Redirected to {url.shown}. {error}") from None
                raise
            if not _is_redirect(response.status, response.headers):
                return response
            location = quote(response.headers["location"], encoding="latin-1", safe="".join(map(chr, range(33, 127))))
            try:
                following = parse_url(urljoin(url.origin + url.target, location))
            except FetchError as error:
                raise FetchError(f"The server redirects to an address that is refused. {error}") from None
            upgraded = (url.host, url.port, following.scheme, following.port) == (following.host, 80, "https", 443)
            if following.origin != url.origin and not upgraded:
                headers = {name: headers[name] for name in _SAFE_FOR_ANY_HOST if name in headers}
            url = following
        raise FetchError(f"More than {_MOST_REDIRECTS} redirects, which may be a loop. Check the address.")

    def _request(self, url: Url, headers: Mapping[str, str]) -> Response:
        with contextlib.closing(http.client.HTTPConnection(url.host, url.port)) as connection:
            connection.sock = self._connect(url)
            if url.scheme == "https":
                connection.sock = self._socket = ssl.create_default_context().wrap_socket(
                    connection.sock, server_hostname=url.host, do_handshake_on_connect=False
                )
                connection.sock.do_handshake()
            connection.request("GET", url.target, headers={"host": url.origin.partition("//")[2], **headers})
            with connection.getresponse() as answer:
                body = b"" if _is_redirect(answer.status, answer.headers) else self._body(answer)
                return Response(url, answer.status, answer.headers, body)

    def _connect(self, url: Url) -> socket.socket:
        answers = socket.getaddrinfo(url.host, url.port, type=socket.SOCK_STREAM)
        refusals = [refusal(str(answer[4][0]), url, self._settings) for answer in answers]
        allowed = [answer for answer, refused in zip(answers, refusals, strict=True) if not refused]
        failure: Exception = FetchError(next(filter(None, refusals), "The host has no address."))
        for tried, (family, kind, protocol, _, address) in enumerate(allowed):
            with contextlib.ExitStack() as unless_connected:
                try:
                    self._socket = unless_connected.enter_context(socket.socket(family, kind, protocol))
                    self._socket.settimeout(self._time_left() / min(len(allowed) - tried, 4))
                    self._socket.connect(address)
                    self._socket.settimeout(self._time_left())
                except OSError as error:
                    failure = error
                else:
                    unless_connected.pop_all()
                    return self._socket
        raise failure

    def _body(self, answer: http.client.HTTPResponse) -> bytes:
        largest = self._limits.max_bytes
        too_large = FetchError(f"The body is over {largest:,} bytes. Raise max_bytes, or download it to a file.")
        if (answer.length or 0) > largest or len(body := answer.read(largest + 1)) > largest:
            raise too_large
        if answer.length:
            raise http.client.IncompleteRead(b"")
        for encoding in reversed(answer.headers.get("content-encoding", "").lower().replace(",", " ").split()):
            if body and encoding != "identity" and len(body := _inflate(body, encoding, largest)) > largest:
                raise too_large
        return body


def _is_redirect(status: int, headers: http.client.HTTPMessage) -> bool:
    return status in _REDIRECTS and "location" in headers


def _inflate(data: bytes, encoding: str, largest: int) -> bytes:
    """Give at most one byte more than *largest*."""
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
