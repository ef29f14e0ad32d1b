import json
import os
import re

import pytest

from capsule_core import Caller, Effect, Engine, HostLimits, PayloadError, Reader
from capsule_core.events import BeforeCompaction

READER = Reader("session")
KEY = "-----BEGIN RSA PRIVATE KEY-----\nFAKE\n-----END RSA PRIVATE KEY-----\n"


def shown_lines(text):
    """Number a read's lines as a reader would: from each printed number on."""
    lines, number = {}, 0
    for line in text.split("\n")[:-1]:
        numbered = re.match(r"(\d+)\t(.*)", line)
        number = int(numbered[1]) if numbered else number + 1
        lines[number] = numbered[2] if numbered else line
    return lines


def without_ids(text):
    return re.sub(r"cap_\w{16}", "", text)


def test_a_file_comes_whole_with_true_numbers_and_its_own_id_once(file, engine, source):
    result = file("app.py")
    assert shown_lines(result.text) == dict(enumerate(source.read_text().splitlines(), 1))
    assert re.findall(r"cap_\w+", result.text) == [result.capsule_id]
    assert engine.expand(result.capsule_id) == source.read_bytes()


def test_a_range_is_one_exact_page_of_the_whole_files_capsule(file, engine, source):
    result = file("app.py", start_line=10, end_line=45)
    assert shown_lines(result.text) == dict(enumerate(source.read_text().splitlines()[9:45], 10))
    assert "file-range 10-45 of 300" in result.text
    assert engine.expand(result.capsule_id) == source.read_bytes()


def test_a_range_may_end_past_the_file_but_not_start_there(file, source):
    assert list(shown_lines(file("app.py", start_line=299, end_line=900).text)) == [299, 300]
    with pytest.raises(PayloadError, match="has 300 lines"):
        file("app.py", start_line=301)


def test_32_kib_come_whole_and_a_larger_file_in_pages_that_miss_nothing(file, workspace):
    lines = [f"row {n:05} {'.' * 21}\n" for n in range(2_500)]
    (workspace / "fits").write_text("".join(lines[:1024]))
    (workspace / "big").write_text("".join(lines))
    assert len(shown_lines(file("fits").text)) == 1024
    seen, start = {}, [1]
    while start:
        page = file("big", start_line=int(start[0])).text
        seen |= shown_lines(page)
        start = re.findall(r"more from start_line (\d+)", page)
    assert [f"{line}\n" for line in seen.values()] == lines


@pytest.mark.parametrize("mode", ["auto", "full"])
def test_a_page_fits_the_host(file, source, mode):
    result = file("app.py", mode=mode, caller=Caller(host=HostLimits("host", max_chars=2_000)))
    assert 1_000 < len(result.text) <= 2_000
    assert "more from start_line" in result.text


def test_a_query_gives_the_block_that_its_best_line_opens(file, workspace, source):
    body = ["def settle_invoice(order):", *(f"    step_{n}(order)" for n in range(12))]
    source.write_text(source.read_text() + "\n".join(body) + "\n" + source.read_text())
    lines = shown_lines(file("app.py", query="def Settle invoice").text)
    assert [lines[number] for number in range(301, 314)] == body
    assert len(lines) < 20


def test_a_query_says_how_many_matches_it_left_out_or_that_there_are_none(file, source):
    assert re.search(r"\[\d{1,2} of 100 best matches", file("app.py", query="return", max_chars=500).text)
    assert "none of 300 lines matches" in file("app.py", query="(.*[").text


def test_a_huge_line_is_clipped_around_the_query(file, workspace):
    (workspace / "min.js").write_text("a;" * 50_000 + "needle" + "b;" * 50_000)
    text = file("min.js", query="NEEDLE").text
    assert "needle" in text
    assert text.count("characters omitted") == 2
    assert len(text) < 4_300


@pytest.mark.parametrize("request_", [{}, {"start_line": 1, "end_line": 200}, {"query": "spare"}])
def test_an_unchanged_repeat_is_a_short_reference_in_any_process(file, engine, source, request_):
    first = file("app.py", caller=Caller(reader=READER), **request_)
    again = Engine(engine.state.path).call("file", {"path": "app.py", **request_}, caller=Caller(reader=READER))
    assert again.data["route"] == "file-replay"
    assert again.text.startswith("[file-replay")
    assert len(again.text) < 160
    assert again.capsule_id == first.capsule_id


def test_a_change_that_keeps_size_and_time_is_noticed(file, source):
    file("app.py", caller=Caller(reader=READER))
    status = source.stat()
    source.write_text(source.read_text().replace("task_50(", "TASK_50("))
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "TASK_50" in file("app.py", caller=Caller(reader=READER)).text


@pytest.mark.parametrize("reader", [Reader("session", "subagent"), Reader("another"), None])
def test_another_or_an_unknown_reader_gets_content(file, source, reader):
    first = file("app.py", caller=Caller(reader=reader and READER))
    assert file("app.py", caller=Caller(reader=reader)).text == first.text


@pytest.mark.parametrize("enabled", [True, False])
def test_content_comes_again_after_a_compaction(file, engine, workspace, source, enabled):
    first = file("app.py", caller=Caller(reader=READER))
    engine.enabled = enabled
    engine.notify(BeforeCompaction(host="test", reader=READER, cwd=workspace))
    engine.enabled = True
    assert file("app.py", caller=Caller(reader=READER)).text == first.text


def test_a_partial_read_does_not_count_as_the_whole(file, source):
    file("app.py", end_line=100, caller=Caller(reader=READER))
    text = file("app.py", caller=Caller(reader=READER)).text
    assert all(line in text for line in source.read_text().splitlines()[100:])


def test_a_short_file_is_simply_sent_again(file, workspace):
    (workspace / "a").write_text("one\ntwo\n")
    assert {file("a", caller=Caller(reader=READER)).text[:12] for _ in range(2)} == {"1\tone\n2\ttwo\n"}


def test_force_refresh_and_full_mode_repeat_everything(file, source):
    first = file("app.py", caller=Caller(reader=READER))
    assert file("app.py", force_refresh=True, caller=Caller(reader=READER)).text == first.text
    assert file("app.py", mode="FULL", caller=Caller(reader=READER)).text.startswith(source.read_text())


@pytest.mark.parametrize(
    ("ending", "encoding"), [("\r\n", "utf-8"), ("\r", "utf-8"), ("\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_a_file_reads_alike_however_it_was_saved(file, source, ending, encoding):
    clean = file("app.py").text
    source.write_bytes(source.read_text().replace("\n", ending).encode(encoding))
    assert without_ids(file("app.py").text) == without_ids(clean)


def test_a_legacy_encoding_is_pointed_out_and_can_be_named(file, workspace):
    (workspace / "a").write_bytes(b"ung\xfcltig\n")
    assert "ung\ufffdltig\n[not valid utf-8; set encoding" in file("a").text
    assert "ungültig" in file("a", encoding="Windows-1252").text
    with pytest.raises(PayloadError, match="cannot be read as klingon"):
        file("a", encoding="klingon")


def test_binary_and_empty_files_say_what_they_are(file, engine, workspace):
    (workspace / "image").write_bytes(bytes(range(256)))
    (workspace / "empty").touch()
    assert file("image").text.startswith("[binary, 256 bytes")
    assert engine.expand(file("image").capsule_id) == bytes(range(256))
    assert file("empty").text.startswith("[empty")


@pytest.mark.parametrize(
    ("path", "cause"),
    [("APP.py", "Did you mean app.py"), (".", "a folder"), ("pipe", "a pipe"), ("huge", "32 MiB"), ("x" * 300, "long")],
)
def test_what_cannot_be_read_is_refused_with_the_cause(file, workspace, source, path, cause):
    os.mkfifo(workspace / "pipe")
    with (workspace / "huge").open("wb") as huge:
        huge.truncate(2**32)
    with pytest.raises(PayloadError, match=cause):
        file(path)


@pytest.mark.parametrize("path", ["../outside.txt", "link"])
def test_reads_stay_in_the_workspace(file, workspace, path):
    (workspace.parent / "outside.txt").write_text("private")
    (workspace / "link").symlink_to("../outside.txt")
    with pytest.raises(PayloadError, match="outside the workspace"):
        file(path)
    with pytest.raises(PayloadError, match="outside the workspace"):
        file(path, allow_outside_root=True, caller=Caller(allowed=Effect.READ))
    assert "private" in file(path, allow_outside_root=True).text


@pytest.mark.parametrize("path", [".env", "alias", "notes.txt"])
def test_a_secret_passes_unstored_and_never_through_a_confined_call(file, engine, workspace, path):
    (workspace / ".env").write_text("TOKEN=FAKE-1\n" * 300)
    (workspace / "alias").symlink_to(".env")
    (workspace / "notes.txt").write_text("FAKE words\n" * 300 + KEY)
    assert "FAKE" in file(path, end_line=200).text
    assert engine.store.usage().entries == 0
    for payload in ({}, {"operation": "preview", "ops": [["p", "x"]]}):
        with pytest.raises(PayloadError, match="never-store"):
            file(path, caller=Caller(allowed=Effect.READ), **payload)


def test_without_a_store_the_content_comes_with_no_id(source):
    result = Engine(source / "state").call("file", {"path": "app.py"}, caller=Caller(reader=READER))
    assert "task_99" in result.text
    assert "cap_" not in result.text


def test_the_command_line_reads_edits_and_undoes(capsule, source):
    before = source.read_bytes()
    baseline = json.loads(capsule("file", "app.py", "--end-line", 2, "--json").stdout)["capsule_id"]
    edit = {
        "operation": "edit",
        "path": "app.py",
        "baseline_capsule_id": baseline,
        "ops": [["l", 1, 1, "def f(load):"]],
    }
    transaction = re.search(r"tx_\w+", capsule("call", "file", json.dumps(edit)).stdout)[0]
    assert source.read_text().startswith("def f(load):\n\tspare")
    assert capsule("file", "--operation", "undo", "--transaction-id", transaction, "--confirm").returncode == 0
    assert source.read_bytes() == before
