"""The address rule as a function. No test here resolves a name or makes a connection."""

import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.knowledge.settings import FetchSettings
from capsule_plugins.knowledge.web.addresses import FetchError, parse_url, refusal

URL = parse_url("http://docs.internal:8080/")


@pytest.mark.parametrize(
    "address",
    """127.0.0.1 127.8.9.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.9 224.0.0.1
    255.255.255.255 :: ::1 fe80::1 fe80::1%lo fd00::1 fec0::1 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a00:1
    2002:7f00:1:: 2001::1""".split(),
)
def test_an_address_that_is_not_public_is_refused_unless_the_settings_allow_it(address):
    assert 'allow_hosts = ["docs.internal:8080"]' in refusal(address, URL, FetchSettings())
    assert refusal(address, URL, FetchSettings(allow_private=True)) is None


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1111", "64:ff9b::808:808"])
def test_a_public_address_is_allowed(address):
    assert refusal(address, URL, FetchSettings()) is None


@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_changes_no_verdict(address):
    wrapped = [
        f"::ffff:{address}",
        f"64:ff9b::{address}",
        str(ipaddress.IPv6Address(0x2002 << 112 | int(address) << 80)),
    ]
    assert len({refusal(each, URL, FetchSettings()) is None for each in (str(address), *wrapped)}) == 1


@pytest.mark.parametrize(
    "rule, allowed",
    {
        "Docs.Internal": True,
        "docs.internal:8080": True,
        "http://docs.internal:8080/": True,
        "10.1.2.3": True,
        "10.0.0.0/8": True,
        "docs.internal:81": False,
        "internal": False,
        "10.9.0.0/16": False,
        "::/0": False,
        "[": False,
        "": False,
    }.items(),
)
def test_a_rule_allows_only_what_it_names(rule, allowed):
    assert (refusal("10.1.2.3", URL, FetchSettings(allow_hosts=(rule,))) is None) == allowed


@pytest.mark.parametrize(
    "text", ["file:///a", "ftp://a.test/", "a.test/x", "http://", "http://a.test:99999", "http://[x", "http://a b/"]
)
def test_only_whole_http_addresses_are_taken(text):
    with pytest.raises(FetchError, match="https://"):
        parse_url(text)


def test_an_address_is_shown_without_its_credentials():
    url = parse_url(" HTTPS://me:p%40ss@Bücher.test/a b?q=é&key=K1&X-Amz-Signature=S2&author=x#top\n")
    assert url.shown == "https://xn--bcher-kva.test/a%20b?q=%C3%A9&key=[redacted]&X-Amz-Signature=[redacted]&author=x"
    assert url.authorization == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize(
    "host, encoded",
    [("faß.example", "xn--fa-hia.example"), ("ＡＢ。example", "ab.example"), ("my_host.example", "my_host.example")],
)
def test_a_name_is_encoded_by_idna_2008_in_an_address_and_in_a_rule(host, encoded):
    url = parse_url(f"https://{host}/")
    assert url.host == encoded and refusal("10.0.0.1", url, FetchSettings(allow_hosts=(host,))) is None
