import functools
import hashlib
import http.server
import os
import threading
import time
import zipfile
from unittest import mock

import pytest

from capsule_plugins.research.executors import worker
from tests.plugins.research.cli_driver import experiment, plan

READS = experiment(
    before="assert pathlib.Path(os.environ['CAPSULE_INPUT_DATA'], 'a.txt').read_text() == 'PRIV' + 'ATE'"
)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.txt").write_text("PRIVATE")
    return tmp_path / "data"


def declaring(path):
    return plan(more=f'[inputs]\ndata = "{path}"\n')


def test_an_input_is_never_copied_and_absent_differs_from_changed(lab, data):
    assert lab.decided(declaring(data), READS).text.startswith("0001 verified:")
    assert not any(b"PRIVATE" in file.read_bytes() for file in lab.root.rglob("*") if file.is_file())
    time.sleep(0.03)
    lab.ok("list")
    stamp = (data / "a.txt").stat()
    (data / "a.txt").write_text("CHANGED")
    os.utime(data / "a.txt", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert "stale" in lab.ok("list") and "input data changed" in lab.verify().text
    assert "has changed" in lab.run().text
    assert "changes no input" in lab("restore", "1", "--code").text
    data.rename(data.with_name("moved"))
    said = lab.verify("--unqualified")
    assert (said.code, "not present here, so not compared with the record: input data" in said.text) == (0, True)
    assert "input data is not present on" in lab.run("--pilot").text


@pytest.mark.parametrize("has_links", [True, False])
def test_an_input_in_the_capsule_is_at_its_usual_path_and_in_no_bundle(lab, monkeypatch, has_links):
    if not has_links:
        monkeypatch.setattr("pathlib.Path.symlink_to", mock.Mock(side_effect=PermissionError))
    lab.new().write("data/sub/a.txt", "PRIVATE")
    lab.write("data/README", "hello")
    lab.write("prereg.toml", declaring("data/sub"))
    listing = f"{hashlib.sha256(b'PRIVATE').hexdigest()}  a.txt\n"
    assert hashlib.sha256(listing.encode()).hexdigest() in lab.ok("freeze", "1")
    lab.write("run.py", READS + "open('data/sub/a.txt'), open('data/README')")
    lab.run()
    lab.verify()
    with zipfile.ZipFile(path := lab.data("export", "1")["path"]) as bundle:
        assert not any(b"PRIVATE" in bundle.read(name) for name in bundle.namelist())
        assert b"#input-data" in bundle.read("ro-crate-metadata.json")
    assert lab("check", path).code == 0


def test_data_cannot_be_swapped_after_the_freeze_or_by_the_run(lab, data, tmp_path):
    lab.frozen(declaring(data), experiment(before="open(os.environ['CAPSULE_INPUT_DATA'] + '/b.txt', 'w')"))
    (tmp_path / "other").write_text("other")
    assert "has changed" in lab.run("--input", f"data={tmp_path / 'other'}").text
    assert "There is no input date" in lab.run("--input", f"date={data}").text
    assert lab.data("show", "1")["runs"] == []
    assert "input data changed during the run" in lab.run().text


def test_data_that_comes_after_the_freeze_is_noted(lab, data):
    lab.frozen(declaring("../../later"), READS)
    assert "Input data is not present here" in lab.run().text
    data.rename(lab.root / "later")
    lab.run()
    assert "first hashed at the run" in lab.verify("--unqualified").text


def test_a_url_is_fetched_once_and_only_with_its_hash(lab, data):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    requests, code = [], experiment(before="assert open(os.environ['CAPSULE_INPUT_DATA']).read() == 'PRIVATE'")
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=data)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        table = f'[inputs.data]\nurl = "http://127.0.0.1:{server.server_port}/a.txt"\n'
        lab.new().write("prereg.toml", plan(more=table))
        assert "the file's sha256" in lab("freeze", "1").text
        wrong = lab.frozen(plan(more=f'{table}sha256 = "{"0" * 64}"'), code).data("run", "2")
        lab.frozen(plan(more=f'{table}sha256 = "{hashlib.sha256(b"PRIVATE").hexdigest().upper()}"'), code)
        codes = [lab.run("--pilot").code, lab.run().code, lab.verify("--unqualified").code]
        server.shutdown()
    assert ("has changed" in wrong["error"], wrong["role"]) == (True, "never started")
    assert (codes, len(requests)) == ([0, 0, 0], 2)


def test_bulk_data_is_an_input_even_if_it_is_not_declared(lab, data, monkeypatch):
    monkeypatch.setattr("capsule_plugins.research.record.inputs._BULK_FILES", 1)
    (data / "b.txt").touch()
    lab.frozen(code=experiment(before="open('images/a.txt')"))
    (lab.path / "images").symlink_to(data)
    lab.run()
    assert (lab.verify().code, lab.data("show", "1")["inputs"]["./images"]["files"]) == (0, 2)
    (data / "c.txt").touch()
    assert lab.label == "stale (was verified)"


def test_only_files_that_changed_are_read_again(data, tmp_path, monkeypatch):
    (data / "b.txt").write_text("b")
    (data / "loop").symlink_to(data)
    time.sleep(0.03)
    first, read, hash_file = worker.hash_input(data, tmp_path / "cache"), [], worker.hash_file
    monkeypatch.setattr(worker, "hash_file", lambda path: read.append(path) or hash_file(path))
    assert (worker.hash_input(data, tmp_path / "cache"), read) == (first, [])
    (data / "b.txt").write_text("c")
    assert worker.hash_input(data, tmp_path / "cache") != first
    assert read == [str(data / "b.txt")]
