"""Every request here goes to a loopback server that the test has started."""

import email.utils
import gzip
import json
import re
import socket
import ssl
import subprocess
import threading
import time
import zlib
from pathlib import Path

import pytest

from capsule_core import Caller, Engine, HostLimits, PayloadError
from capsule_plugins.knowledge.web import cache

PAGE = "<html><body><nav><a href='/'>Home</a></nav><h1>Zoo</h1><p class='lead'>The quokka sleeps.</p></body></html>"


@pytest.fixture
def fetch(engine):
    return lambda url, caller=None, **fields: engine.call("fetch", {"url": url, **fields}, caller=caller)


def first(result):
    return result.data["pages"][0]


def test_a_page_comes_as_markdown_with_its_raw_body_kept_and_is_indexed(engine, site, fetch, hits):
    result = fetch(url := site.page("/zoo", PAGE), tags=["docs"])
    assert result.text == f"[{url}; raw: capsule expand {result.capsule_id}]\n# Zoo\nThe quokka sleeps."
    assert engine.expand(result.capsule_id) == PAGE.encode()
    (hit,) = hits("quokka", kind="web", tags=["docs"])
    assert (hit["source"], engine.expand(hit["capsule_id"])) == (url, b"# Zoo\nThe quokka sleeps.")


def test_a_real_documentation_page_keeps_its_code_and_tables_and_is_cut_with_a_map(engine, site, fetch, need):
    body = Path(need("/usr/share/doc/python3/html/library/json.html")).read_bytes()
    url = site.page("/json.html", body)
    whole = fetch(url, max_chars=1_000_000).text
    assert "```python3\n>>> import json\n>>> json.dumps([" in whole
    assert "|JSON|Python|\n|-|-|\n|object|dict|" in whole and "](https://" in whole
    assert "Previous topic" not in whole and len(whole) < len(body) / 3
    cut = fetch(url, max_chars=3000)
    assert len(cut.text) < 3200 and first(cut)["truncated"]
    line = int(re.search(r"not shown: .*?(\d+) Exceptions", cut.text)[1])
    capsule_id = re.search(r"capsule expand (\w+)\]$", cut.text)[1]
    page = engine.call("expand", {"capsule_id": capsule_id, "start_line": line, "end_line": line})
    assert page.text == f"{line}\t## Exceptions"
    assert "--sort-keys" not in cut.text
    assert "--sort-keys" in fetch(url, max_chars=3000, query="command line option to sort keys").text
    assert len(fetch(url, Caller(host=HostLimits(max_chars=2000))).text) <= 2000


def test_long_json_says_what_is_left_out_and_the_whole_parses(engine, site, fetch):
    value = {"hosts": [{"name": f"h{number}"} for number in range(900)]}
    result = fetch(site.page("/api", json.dumps(value, indent=4), "application/json"), max_chars=1000)
    assert re.search(r"\[lines \d+-\d+ not shown\]", result.text)
    assert json.loads(engine.expand(first(result)["text_capsule_id"])) == value


def test_a_layout_that_saves_nothing_is_not_used(site, fetch):
    assert fetch(site.page("/small", '{"a": 1}', "application/json")).text.endswith('\n{"a": 1}')


def test_a_binary_body_is_stored_and_not_shown(engine, site, fetch):
    result = fetch(site.page("/a.png", b"\x89PNG\0\xff", "image/png"))
    assert "6 bytes of image/png, not shown" in result.text
    assert engine.expand(result.capsule_id) == b"\x89PNG\0\xff"


def test_one_failure_loses_no_other_page_and_pages_come_side_by_side(engine, site):
    together = threading.Barrier(2, timeout=30)

    def meet(request):
        together.wait()
        request.answer(f"body of {request.path}", "text/plain")

    requests = [site.route("/a", meet), "file:///x", site.page("/gone", "no such page", status=404)]
    result = engine.call("fetch", {"requests": [*requests, {"url": site.route("/b", meet)}]})
    assert [page["status"] for page in result.data["pages"]] == [200, None, 404, 200] and result.exit_code == 1
    assert re.search(r"(?s)body of /a.*request 2; failed: Only http.*HTTP 404.*no such page.*body of /b", result.text)


def test_with_a_concurrency_of_one_a_page_is_stored_before_the_next_is_asked_for(engine, site):
    url = site.route("/count", lambda request: request.answer(f"{engine.store.usage().entries} stored", "text/plain"))
    result = engine.call("fetch", {"requests": [f"{url}?{number}" for number in range(3)], "concurrency": 1})
    assert re.findall(r"(\d) stored", result.text) == ["0", "1", "2"]


@pytest.mark.parametrize(
    "validator, condition, value",
    [("etag", "if-none-match", '"v1"'), ("last_modified", "if-modified-since", "Mon, 01 Jan 2024 00:00:00 GMT")],
)
def test_the_cache_answers_then_asks_conditionally_then_follows_a_change(site, fetch, validator, condition, value):
    def answer(request):
        unchanged = request.headers[condition] == value
        request.answer("" if unchanged else PAGE, status=304 if unchanged else 200, **{validator: value})

    site.route("/zoo", answer)
    url = site.page("/old", "", status=301, location="/zoo")
    results = [fetch(url), fetch(url), fetch(url, ttl_ms=0), fetch(url, refresh=True)]
    assert [first(result)["cache"] for result in results] == ["miss", "hit", "revalidated", "miss"]
    assert len(site.requests) == 6 and all("The quokka sleeps." in result.text for result in results)
    site.page("/zoo", "wombat")
    assert fetch(url, ttl_ms=0).text.endswith("wombat")


def in_seconds(seconds):
    return email.utils.formatdate(time.time() + seconds, usegmt=True)


def with_headers(lines, status=200, body=PAGE):
    def answer(request):
        head = [f"HTTP/1.1 {status} X", "content-type: text/html", f"content-length: {len(body)}", *lines]
        request.wfile.write("\r\n".join([*head, "", body]).encode())

    return answer


@pytest.mark.parametrize(
    "lines, reused",
    [
        ([], True),
        (["Cache-Control: no-store"], False),
        (["Cache-Control: no-store", "Cache-Control: max-age=9000"], False),
        (["Cache-Control: max-age=9000", "cache-control: No-Cache"], False),
        (["Cache-Control: max-age=0"], False),
        (["Cache-Control: max-age=soon"], False),
        (['Cache-Control: private, max-age="9000", s-maxage=0, x="no-store"'], True),
        (["Cache-Control: max-age=9000", "Age: 9000"], False),
        (["Cache-Control: max-age=9000", "Age: 10"], True),
        (["Cache-Control: max-age=9000", f"Date: {in_seconds(-9001)}"], False),
        (["Cache-Control: max-age=9000", "Expires: 0"], True),
        (["Expires: 0"], False),
        ([f"Expires: {in_seconds(-5)}"], False),
        ([f"Expires: {in_seconds(90_000)}"], True),
        (["Vary: *"], False),
        (["Pragma: no-cache"], False),
    ],
    ids=lambda value: re.sub(r"\w+, \d.*GMT", "date", str(value)),
)
def test_a_page_is_reused_only_while_its_headers_allow(site, fetch, lines, reused):
    url = site.route("/zoo", with_headers(lines))
    assert [first(fetch(url))["cache"] for _ in range(2)] == ["miss", "hit" if reused else "miss"]
    assert len(site.requests) == (1 if reused else 2)


@pytest.mark.parametrize(
    "status, lines, reused",
    [
        (302, [], False),
        (307, [], False),
        (302, ["Cache-Control: max-age=9000"], True),
        (308, [], True),
        (301, ["Cache-Control: no-store"], False),
    ],
)
def test_a_redirect_is_followed_anew_unless_it_may_be_cached(site, fetch, status, lines, reused):
    site.page("/one", "first"), site.page("/two", "second")
    fetch(site.route("/latest", with_headers([*lines, "Location: /one"], status)))
    result = fetch(site.route("/latest", with_headers([*lines, "Location: /two"], status)))
    assert result.text.endswith("first" if reused else "second")


def test_an_error_is_not_cached(site, fetch):
    fetch(site.page("/zoo", "down", status=500))
    assert fetch(site.page("/zoo", "up")).text.endswith("up")


def test_early_hints_are_passed_over(site, fetch):
    def answer(request):
        request.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\n\r\n" * 2)
        request.answer(PAGE)

    result = fetch(site.route("/zoo", answer))
    assert first(result)["status"] == 200 and result.text.endswith("The quokka sleeps.")


def test_a_purged_page_is_fetched_anew_and_two_logins_share_none(engine, site, fetch):
    url = site.route("/me", lambda request: request.answer(f"hello {request.headers['authorization']}"))
    for name in ("ann", "bob"):
        result = fetch(url, headers={"Authorization": name})
        assert result.text.endswith(f"hello {name}")
    engine.call("purge", {"capsule_id": result.capsule_id, "confirm": True})
    assert first(fetch(url, headers={"Authorization": "bob"}))["cache"] == "miss"


def test_loopback_is_refused_by_default_however_it_is_spelt(new_site, fetch):
    site = new_site(allowed=False)
    for host in ("127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]"):
        result = fetch(f"http://{host}:{site.server_port}/")
        assert result.exit_code == 1 and "loopback address" in result.text and "allow_hosts" in result.text
    assert site.requests == []


def test_the_rule_holds_on_a_redirect(site, new_site, fetch):
    closed = new_site(allowed=False)
    assert re.search("Redirected to .* loopback", fetch(site.redirect("/a", closed.page("/zoo", PAGE))).text)
    assert "Only http and https" in fetch(site.redirect("/b", "file:///nothing")).text
    assert closed.requests == []


@pytest.fixture
def resolve(monkeypatch):
    """Give a name the addresses that follow, one for each look-up. After the last it is not found."""
    real, answers = socket.getaddrinfo, {}

    def look_up(host, *args, **options):
        if host in answers and not answers[host]:
            raise socket.gaierror
        return real(answers[host].pop(0) if host in answers else host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return lambda name, *addresses: answers.update({name: list(addresses)})


def test_the_address_that_was_checked_is_the_one_connected_to(site, fetch, resolve):
    resolve("shifting.test", "127.0.0.1")
    site.page("/zoo", PAGE)
    assert "quokka" in fetch(f"http://shifting.test:{site.server_port}/zoo").text
    assert site.requests[0].headers["host"] == f"shifting.test:{site.server_port}"


@pytest.fixture
def tls(need, tmp_path):
    """A server's context, and the file of its certificate for 127.0.0.1 and zoo.test."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -addext"
    names = "subjectAltName=IP:127.0.0.1,DNS:zoo.test"
    command = [need("openssl"), *options.split(), names, "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, str(certificate)


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"])
def test_https_goes_through_the_proxy_to_the_checked_address(new_site, fetch, resolve, tls, monkeypatch, variable):
    site, proxy = new_site(tls=tls[0]), new_site(allowed=False)
    site.page("/zoo", PAGE)
    proxy.tunnel_to = site
    monkeypatch.setenv("SSL_CERT_FILE", tls[1])
    monkeypatch.setenv(variable, f"http://me:word@{proxy.place}")
    url = f"https://zoo.test:{site.server_port}/zoo"
    resolve("zoo.test", "127.0.0.1")
    assert "quokka" in fetch(url).text
    assert "quokka" in fetch(url, refresh=True).text, "where only the proxy knows the name, it is given the name"
    assert [request.path for request in proxy.requests] == [site.place, f"zoo.test:{site.server_port}"]
    assert "proxy-authorization" in proxy.requests[0].headers
    assert "proxy-authorization" not in site.requests[0].headers
    monkeypatch.setenv("NO_PROXY", "example.test,zoo.test")
    resolve("zoo.test", "127.0.0.1")
    assert "quokka" in fetch(url, refresh=True).text and len(proxy.requests) == 2


def test_a_proxy_does_not_lift_the_address_rule(new_site, fetch, resolve, monkeypatch):
    closed, proxy = new_site(allowed=False), new_site(allowed=False)
    monkeypatch.setenv("ALL_PROXY", proxy.place)
    for scheme in ("http", "https"):
        assert "loopback address" in fetch(f"{scheme}://localhost:{closed.server_port}/").text
    resolve("zoo.test")
    assert "Use https" in fetch("http://zoo.test/").text
    assert proxy.requests == closed.requests == []
    monkeypatch.setenv("CAPSULE_FETCH_ALLOW_HOSTS", "zoo.test")
    proxy.page("http://zoo.test/", PAGE)
    assert "quokka" in fetch("http://zoo.test/").text


def test_a_proxy_that_fails_is_named_without_its_password(new_site, fetch, monkeypatch):
    site, proxy = new_site(), new_site(allowed=False)
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:FAKE-1@{proxy.place}")
    assert "The proxy refused 127.0.0.1: 403" in fetch(f"https://{site.place}/").text
    proxy.shutdown(), proxy.server_close()
    assert f"The proxy http://{proxy.place} cannot be reached" in fetch(f"https://{site.place}/").text
    monkeypatch.setenv("HTTPS_PROXY", "ftp://me:FAKE-1@127.0.0.1")
    assert re.search("failed: HTTPS_PROXY is no http[^@]*$", fetch(f"https://{site.place}/").text)


def test_credentials_follow_a_redirect_only_within_their_host_and_are_not_stored(site, new_site, fetch, files_holding):
    other = new_site()
    site.redirect("/second", other.redirect("/third", site.page("/back", PAGE)))
    url = site.redirect("/first", "/second").replace("//", "//me:FAKE-111111@") + "?api_key=FAKE-222222"
    result = fetch(url, headers={"Cookie": "id=FAKE-333333", "X-Custom": "FAKE-444444", "Accept-Language": "de"})
    sent = [
        (request.path.partition("?")[0], [name in request.headers for name in ("authorization", "cookie", "x-custom")])
        for request in (*site.requests, *other.requests)
    ]
    assert dict(sent) == {"/first": [True] * 3, "/second": [True] * 3, "/third": [False] * 3, "/back": [False] * 3}
    assert other.requests[0].headers["accept-language"] == "de"
    assert "FAKE" not in result.text + json.dumps(result.data) and files_holding("FAKE-") == []


def test_secrets_in_a_body_stay_in_its_raw_capsule_alone(engine, site, fetch, files_holding):
    url = site.route(
        "/echo", lambda request: request.answer(f"you sent {request.headers['x-api-key']}\npassword=FAKE-654321")
    )
    result = fetch(url + "?token=FAKE-777777", headers={"X-Api-Key": "FAKE-123456"})
    assert first(result)["indexed"] and b"FAKE-123456" in engine.expand(result.capsule_id)
    assert "123456" not in result.text
    assert files_holding("FAKE-") == []


def test_the_never_store_list_passes_unstored(engine, site, fetch, hits):
    result = fetch(site.page("/.env", "QUOKKA=1", "text/plain"))
    assert result.text.endswith("not stored: never-store list]\nQUOKKA=1")
    assert (result.capsule_id, engine.store.usage().entries, hits("quokka")) == (None, 0, [])
    assert first(fetch(site.page("/api/process.env", PAGE)))["indexed"]


def test_without_a_store_the_whole_page_passes_and_no_id_is_shown(site, write):
    body = "line of text\n" * 500
    engine = Engine(write("file", "x") / "state")
    result = engine.call("fetch", {"url": site.page("/a", body, "text/plain"), "max_chars": 500})
    assert body.strip() in result.text and "cap_" not in result.text and result.exit_code == 0


@pytest.mark.parametrize(
    "encoding, pack",
    [("gzip", gzip.compress), ("deflate", zlib.compress), ("deflate", lambda data: zlib.compress(data, wbits=-15))],
)
def test_the_size_limit_holds_after_decompression(engine, site, fetch, encoding, pack):
    url = site.page("/big", pack(b"a" * 100_000), "text/plain", content_encoding=encoding)
    assert "over 99,999 bytes. Raise max_bytes" in fetch(url, max_bytes=99_999).text
    assert engine.expand(fetch(url, max_bytes=100_000).capsule_id) == b"a" * 100_000
    assert "cut short" in fetch(site.page("/half", pack(PAGE.encode())[:-12], content_encoding=encoding)).text


@pytest.mark.parametrize(
    "answer, cause",
    [
        ({"content_length": 10**12}, "Raise max_bytes"),
        ({"content_length": None, "body": "x" * 1001}, "Raise max_bytes"),
        ({"content_length": 900}, "cut short"),
        ({"content_encoding": "br"}, "Only gzip and deflate"),
        ({"status": 302, "location": "/bad"}, "More than 10 redirects"),
    ],
)
def test_a_bad_answer_names_its_cause(site, fetch, answer, cause):
    result = fetch(site.page("/bad", **{"body": PAGE, **answer}), max_bytes=1000)
    assert result.exit_code == 1 and cause in result.text


@pytest.mark.parametrize("cancel, cause", [(False, "Raise timeout_ms"), (True, "cancelled")])
def test_a_dripping_server_is_hung_up_on_at_the_deadline_or_on_cancelling(site, fetch, cancel, cause):
    caller, hung_up = Caller(), threading.Event()

    def drip(request):
        try:
            request.wfile.write(b"HTTP/1.1 200 OK\r\nx-slow: ")
            while not hung_up.wait(0.02):
                request.wfile.write(b"x")
                if cancel:
                    caller.cancelled.set()
        except OSError:
            hung_up.set()

    assert cause in fetch(site.route("/slow", drip), caller, timeout_ms=120_000 if cancel else 1000).text
    # On a slow machine the deadline may pass before there is a connection to hang up.
    assert hung_up.wait(60) if cancel or site.requests else not hung_up.is_set()


def test_a_header_cannot_smuggle_another(site, fetch):
    result = fetch(site.page("/zoo", PAGE), headers={"X-Token": "FAKE-1\r\nX-Other: 2"})
    assert "line break" in result.text and "FAKE" not in result.text and site.requests == []


def test_https_checks_the_certificate(new_site, fetch, tls, monkeypatch):
    url = new_site(tls=tls[0]).page("/zoo", PAGE)
    assert "certificate is not trusted" in fetch(url).text
    monkeypatch.setenv("SSL_CERT_FILE", tls[1])
    assert "The quokka sleeps." in fetch(url).text
    assert "mismatch" in fetch(url.replace("127.0.0.1", "localhost")).text


@pytest.mark.parametrize("payload, cause", [({}, "give url or requests"), ({"requests": ["x"] * 33}, "at most 32")])
def test_a_bad_call_is_refused(engine, payload, cause):
    with pytest.raises(PayloadError, match=cause):
        engine.call("fetch", payload)


def test_a_full_cache_drops_its_oldest_page(site, fetch, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_PAGES", 2)
    urls = [site.page(f"/{name}", name) for name in ("old", "middle", "new")]
    states = [first(fetch(url))["cache"] for url in (*urls, *reversed(urls))]
    assert states == ["miss", "miss", "miss", "hit", "hit", "miss"]
