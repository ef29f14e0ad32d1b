import http.server
import os
import select
import socket
import subprocess
import threading

import pytest


class Site(http.server.ThreadingHTTPServer):
    """A loopback server. A route is a function of the request's handler."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.routes, self.requests, self.scheme = {}, [], "http"
        self.tunnel_to = None
        self.place = f"127.0.0.1:{self.server_port}"

    def route(self, path, answer):
        self.routes[path] = answer
        return f"{self.scheme}://{self.place}{path}"

    def page(self, path, body, content_type="text/html", status=200, **headers):
        return self.route(path, lambda request: request.answer(body, content_type, status, **headers))

    def redirect(self, path, location):
        return self.page(path, "", status=302, location=location)

    def handle_error(self, request, client_address):
        """A client that gives up is what several tests are about."""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        self.server.routes[self.path.partition("?")[0]](self)

    def do_CONNECT(self):
        """Act as a proxy that leads to one other test server, whatever it is asked for."""
        self.server.requests.append(self)
        if not self.server.tunnel_to:
            return self.answer("", status=403)
        with socket.create_connection(self.server.tunnel_to.server_address) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        return None

    def answer(self, body, content_type="text/html", status=200, **headers):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"content_type": content_type, "content_length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def new_site(monkeypatch, workspace):
    """Start a server, which the settings allow unless told otherwise."""
    sites, allowed_places = [], []
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def start(allowed=True, tls=None):
        sites.append(site := Site())
        if tls:
            site.socket, site.scheme = tls.wrap_socket(site.socket, server_side=True), "https"
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        allowed_places.extend([site.place] * allowed)
        monkeypatch.setenv("CAPSULE_FETCH_ALLOW_HOSTS", ",".join(allowed_places))
        return site

    yield start
    for site in sites:
        site.shutdown()
        site.server_close()


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def hits(engine, workspace):
    def search(query, caller=None, **fields):
        return engine.call("search", {"query": query, **fields}, caller=caller).data["results"][0]["hits"]

    return search


@pytest.fixture
def write(workspace):
    def write(name, content):
        (file := workspace / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    return write


@pytest.fixture
def files_holding(engine):
    """Name the state files, other than capsules' bodies, that hold a text."""

    def search(text):
        files = [file for file in engine.state.path.rglob("*") if file.is_file() and file.suffix != ".zst"]
        # Closing a database file in this process would drop SQLite's locks on it.
        found = subprocess.run(["grep", "-lF", "--", text, *files], capture_output=True, text=True, input="")
        assert found.returncode in (0, 1), found.stderr
        return found.stdout.splitlines()

    return search
