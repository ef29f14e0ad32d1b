"""Which addresses `fetch` may connect to. Nothing here makes a connection."""

import base64
import ipaddress
import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from capsule_core import CapsuleError, redact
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
    scheme: str
    host: str
    port: int
    target: str
    """The path and the query."""
    authorization: str = ""
    """The header that stands for a user and password in the address."""

    @property
    def origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}" + (f":{self.port}" if self.port != _PORTS[self.scheme] else "")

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
    if len(text) > MAX_URL_CHARS:
        raise FetchError(f"The address is over {MAX_URL_CHARS:,} characters long. Shorten it.")
    try:
        parts = urlsplit(text.strip("\ufeff \t\r\n"))
        if parts.scheme not in _PORTS:
            raise FetchError("Only http and https are fetched. Begin the address with https://.")
        host = (parts.hostname or "").encode("idna").decode()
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
    if _is_public(meant) or settings.allow_private or any(_allows(rule, meant, url) for rule in settings.allow_hosts):
        return None
    kind = "loopback" if meant.is_loopback else "link-local" if meant.is_link_local else "private or reserved"
    what = f"{url.host} is" if url.host == address else f"{url.host} resolves to {address},"
    return (
        f"{what} a {kind} address, which is refused. The user can allow it with "
        f'allow_hosts = ["{url.origin.partition("//")[2]}"] under [fetch] in settings.toml.'
    )


def _unwrapped(address: Address) -> Address:
    """An IPv6 address can stand for an IPv4 one, which is then what gets the request."""
    if isinstance(address, ipaddress.IPv4Address):
        return address
    if address in _NAT64:
        return ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    if address.version == 6:
        return address in _GLOBAL_UNICAST and address.is_global
    return address.is_global and not address.is_multicast and not any(address in each for each in _SPECIAL)


def _allows(rule: str, address: Address, url: Url) -> bool:
    rule = rule.strip().lower()
    try:
        return address in ipaddress.ip_network(rule, strict=False)
    except ValueError:
        pass
    try:
        parts = urlsplit(rule if "//" in rule else f"//{rule}")
        return parts.hostname in (url.host, str(address)) and parts.port in (None, url.port)
    except ValueError:
        return False
