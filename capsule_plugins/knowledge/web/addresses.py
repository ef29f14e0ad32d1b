"""Which addresses `fetch` may connect to. Nothing here makes a connection."""

import base64
import ipaddress
import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

import idna

from capsule_core import CapsuleError
from capsule_core.plugin import redact
from capsule_plugins.knowledge.settings import FetchSettings

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
MAX_URL_CHARS = 8000
SECRET_NAME = re.compile(
    r"(?i)auth(?!or)|authoriz|key|token|secret|cookie|session|pass|pwd|credential|jwt|^(?:code|sig)$|signature"
)
_PORTS = {"http": 80, "https": 443}
_KEPT_AS_TYPED = "%/:=&?~+!$,;'@()*[]|"
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
# Python called these public before 3.11.10, or still does. The last is Azure's host agent.
_SPECIAL = [ipaddress.ip_network(each) for each in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32")]


class FetchError(CapsuleError):
    """One page cannot be had. The message holds no credential."""


class Url(NamedTuple):
    """An address, split into what a request needs."""

    scheme: str
    host: str
    port: int
    target: str
    """The path and the query."""
    authorization: str = ""
    """The header that stands for a user and password in the address."""

    @property
    def authority(self) -> str:
        """The host, with the port unless it is the scheme's own."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def secrets(self) -> list[str]:
        pairs = (pair.partition("=") for pair in self.target.partition("?")[2].split("&"))
        return [value for name, _, value in pairs if value and SECRET_NAME.search(name)]

    @property
    def shown(self) -> str:
        """The address without credentials, fit to store and to print."""
        path, mark, query = self.target.partition("?")
        pairs = [pair.partition("=") for pair in query.split("&")]
        masked = (
            name + sign + ("[redacted]" if value and SECRET_NAME.search(name) else value) for name, sign, value in pairs
        )
        return self.origin + redact(path + mark + "&".join(masked))


def parse_url(text: str) -> Url:
    """Split an http or https address into what a request needs, or raise `FetchError`."""
    if len(text) > MAX_URL_CHARS:
        raise FetchError(f"The address is over {MAX_URL_CHARS:,} characters long. Shorten it.")
    try:
        parts = urlsplit(text.strip())
        if parts.scheme not in _PORTS:
            raise FetchError("Only http and https are fetched. Begin the address with https://.")
        host = _ascii_host(parts.hostname or "")
        if not re.fullmatch(r"[\w.:%-]+", host):
            raise ValueError
        port = _PORTS[parts.scheme] if parts.port is None else parts.port
        target = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe=_KEPT_AS_TYPED)
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
    except ValueError:
        raise FetchError("The address has no valid host, port or path. Write it as https://host/path.") from None
    authorization = "" if parts.username is None else f"Basic {base64.b64encode(login).decode()}"
    return Url(parts.scheme, host, port, target, authorization)


def refusal(address: str, url: Url, settings: FetchSettings) -> str | None:
    """Say why *url* may not be fetched from the numeric *address*, or give `None` if it may."""
    meant = _unwrapped(ipaddress.ip_address(address))
    if _is_public(meant) or allows_by_name(url, settings):
        return None
    if any(_covers(rule, meant) or _names(rule, str(meant), url.port) for rule in settings.allow_hosts):
        return None
    kind = "loopback" if meant.is_loopback else "link-local" if meant.is_link_local else "private or reserved"
    what = f"{url.host} is" if url.host == address else f"{url.host} resolves to {address},"
    return f"{what} a {kind} address, which is refused. {how_to_allow(url)}"


def allows_by_name(url: Url, settings: FetchSettings) -> bool:
    """Say whether the settings allow *url* whatever address it resolves to."""
    return settings.allow_private or any(_names(rule, url.host, url.port) for rule in settings.allow_hosts)


def how_to_allow(url: Url) -> str:
    """Give the sentence that tells the user how to allow *url*."""
    return f'The user can allow it with allow_hosts = ["{url.authority}"] under [fetch] in settings.toml.'


def _ascii_host(host: str) -> str:
    """Encode a name by IDNA 2008. Python's own codec is IDNA 2003, which turns faß.example into another domain."""
    if host.isascii():
        host.encode("idna")  # Raises for an empty or overlong label.
        return host
    return idna.encode(host, uts46=True).decode()


def _unwrapped(address: Address) -> Address:
    """Give the IPv4 address that an IPv6 one stands for, if it does."""
    if isinstance(address, ipaddress.IPv4Address):
        return address
    if address in _NAT64:
        return ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    if address.version == 6:
        return address in _GLOBAL_UNICAST and address.is_global
    return address.is_global and not address.is_multicast and not any(address in each for each in _SPECIAL)


def _covers(rule: str, address: Address) -> bool:
    try:
        return address in ipaddress.ip_network(rule.strip(), strict=False)
    except ValueError:
        return False


def _names(rule: str, host: str, port: int) -> bool:
    try:
        parts = urlsplit(rule.strip() if "//" in rule else f"//{rule.strip()}")
        return _ascii_host(parts.hostname or "") == host and parts.port in (None, port)
    except ValueError:
        return False
