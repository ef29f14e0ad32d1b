import os
import time

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from capsule_core import Caller, Effect, Engine, PayloadError, Reader, hookimpl
from capsule_plugins.knowledge.index import chunks

TEXTS = {
    "camel": "class ThreadPoolExecutor: parseHTTPResponse(max_workers)",
    "prose": "The scheduler retries failed connections with exponential backoff.",
    "settings": "Authentication is part of the configuration.",
    "zone": "Each timezone has an offset.",
    "chinese": "我们使用数据库连接池来提高性能。",
    "japanese": "設定ファイルを読み込みます。",
    "korean": "데이터베이스에서 사용자를 찾습니다",
    "russian": "Сервер перезапускается после ошибки соединения.",
    "hindi": "यह पुस्तकालय बहुत बड़ा है",
    "thai": "ระบบฐานข้อมูลทำงานช้า",
    "arabic": "هذا كِتَاب جديد",
    "accents": "Le café de la Straße à İstanbul",
    "operator": "if (n := size) > 3: pass",
    "code": "failed with E4012 in sha256",
}


@pytest.fixture
def corpus(engine, workspace):
    for number, text in enumerate(TEXTS.values()):
        engine.call("index", {"content": text, "title": f"t{number}"})


def test_identifiers_stems_typos_and_other_scripts_are_found(corpus, hits):
    asked = {
        "camel": ["ThreadPoolExecutor", "thread pool", "http response", "maxWorkers", "MAX_WORKERS", "poolexec"],
        "prose": ["retry connection", "scheduling", "exponentail", "bakoff", "expnentail"],
        "settings": ["configuraton", "auth", "configured"],
        "zone": ["time zone"],
        "chinese": ["连接池", "池", "数据库性能"],
        "japanese": ["ファイル", "ﾌｧｲﾙ"],
        "korean": ["사용자"],
        "russian": ["ОШИБКА", "соединение", "сервре"],
        "hindi": ["पुस्तकालय"],
        "thai": ["ข้อมูล"],
        "arabic": ["كتاب"],
        "accents": ["cafe", "cafe\u0301", "STRASSE", "istanbul"],
        "operator": [":="],
        "code": ["e4012", "SHA-256"],
    }
    found = {query: [hit["snippet"] for hit in hits(query, limit=1)] for queries in asked.values() for query in queries}
    assert found == {query: [TEXTS[name]] for name, queries in asked.items() for query in queries}


def test_a_correction_is_announced_and_an_absent_word_finds_nothing(corpus, engine):
    assert engine.call("search", "bakoff").text.startswith("[bakoff read as backoff]")
    assert engine.call("search", "giraffe").text == "No hits."
    assert engine.call("search", "E4013").text == "No hits."


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(max_size=40) | st.text("\"'()*^:{}-+ NEARODT_;%\\\0", max_size=20))
@example("\ud800")
@example('" OR body: x NEAR(a b) NOT {title}: *')
@example("'); DROP TABLE chunk; --")
@example("ﷺ ℀ ㈱ ́ ＂quoted＂ ⑴⑵⑶⑷")
def test_any_query_is_only_words(corpus, hits, noise):
    assert TEXTS["prose"] in [hit["snippet"] for hit in hits(f"backoff {noise}", limit=50)]
    assert all(hit["snippet"] in TEXTS.values() for hit in hits(f"?{noise}"))


@pytest.mark.parametrize("start, ending", [("", "\n"), ("\ufeff", "\r\n")])
def test_a_hit_expands_to_the_lines_that_it_shows(engine, write, hits, start, ending):
    lines = [f"\tfiller\f line {number} \u2028 " for number in range(300)]
    lines[200] = "\tthe quokka sleeps  "
    file = write("notes.txt", start + ending.join(lines))
    engine.call("index", "notes.txt")
    (hit,) = hits("quokka")
    assert hit["snippet"].split("\n") == lines[hit["start_line"] - 1 : hit["end_line"]]
    assert engine.expand(hit["capsule_id"]) == file.read_bytes()
    page = engine.call("expand", {name: hit[name] for name in ("capsule_id", "start_line", "end_line")})
    assert "201\t\tthe quokka sleeps  " in page.text
    heading = f"notes.txt:{hit['start_line']}-{hit['end_line']} {hit['capsule_id']}"
    assert engine.call("search", "quokka").text == f"{heading}\n{hit['snippet']}"


def test_a_word_deep_in_one_long_line_is_shown_with_its_cuts_marked(engine, hits):
    engine.call("index", {"content": "first\n" + "filler " * 5000 + "quokka " + "filler " * 5000})
    (hit,) = hits("quokka", snippet_chars=100)
    assert (hit["start_line"], hit["snippet"][0], hit["snippet"][-1]) == (2, "…", "…")
    assert "quokka" in hit["snippet"] and len(hit["snippet"]) <= 102


@given(st.lists(st.sampled_from(["", "# Title", "```", "=====", "word " * 9, "x" * 250, "a\rb"])), st.booleans())
def test_passages_cover_every_line_once_under_its_true_number(lines, prose):
    rebuilt = [""] * len(lines)
    for chunk in chunks.split("\n".join(lines), 100, prose=prose):
        assert len(chunk.text) <= 100
        for at, line in enumerate(chunk.text.split("\n"), chunk.first_line - 1):
            rebuilt[at] += line
    assert rebuilt == lines


def test_a_hit_says_when_its_file_has_changed_even_with_the_same_size_and_time(engine, write, hits, monkeypatch):
    file = write("a.txt", "quokka one")
    before = file.stat()
    engine.call("index", "a.txt")
    assert not hits("quokka")[0]["stale"]
    file.write_text("quokka two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "(file changed since indexed)" in engine.call("search", "quokka").text
    assert engine.expand(hits("quokka")[0]["capsule_id"]) == b"quokka one"
    engine.call("index", "a.txt")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 60)
    assert [(hit["snippet"], hit["stale"]) for hit in hits("quokka")] == [("quokka two", False)]
    file.write_text("quokka three")
    assert hits("quokka")[0]["stale"]
    file.unlink()
    assert "(file deleted since indexed)" in engine.call("search", "quokka").text


def test_filters_and_the_timeline(engine, write, hits):
    write("src/a.py", "quokka = 1")
    engine.call("index", {"path": "src", "tags": ["Code", "v1"]})
    engine.call("index", {"content": "quokka quokka", "title": "quokka", "kind": "Spec", "source": "wiki"})
    engine.call("remember", {"content": "feed the quokka", "tag": "v1"})

    def kinds(**filters):
        return [hit["kind"] for hit in hits("quokka", **filters)]

    assert kinds()[0] == "spec"
    assert kinds(sort="timeline") == ["file", "spec", "memory"]
    assert kinds(kind="SPEC") == kinds(source="Wik") == ["spec"]
    assert kinds(tags=["v1", "code"]) == kinds(content_type="code") == kinds(source="src/") == ["file"]
    assert sorted(kinds(tags=["v1"])) == ["file", "memory"]
    assert kinds(source="%") == []


def test_the_best_passage_is_found_among_thousands_that_share_its_words(engine, hits):
    engine.call("index", {"content": ("alpha " + "x " * 40 + "\nbeta " + "y " * 40 + "\n") * 1500, "chunk_chars": 100})
    engine.call("index", {"content": "alpha beta", "tags": ["small"]})
    engine.call("index", {"content": "# Alpha\nall about it"})
    assert hits("alpha beta")[0]["snippet"] == "alpha beta"
    assert hits("alpha")[0]["snippet"] == "# Alpha\nall about it"
    assert [hit["snippet"] for hit in hits("beta", tags=["small"])] == ["alpha beta"]
    assert len(hits("beta", limit=50)) == 50


def test_several_queries_show_a_shared_hit_once(corpus, engine):
    text = engine.call("search", {"queries": ["backoff", "scheduler", "giraffe"]}).text
    assert text.count(TEXTS["prose"]) == 1
    assert "(above)" in text and text.endswith("# giraffe\nNo hits.")


def test_a_reader_is_not_sent_the_same_hits_twice(engine, workspace):
    engine.call("index", {"content": "\n".join(f"the quokka number {n} eats leaves at night" for n in range(25))})
    payload, caller = {"query": "quokka", "snippet_chars": 2000}, Caller(reader=Reader("one"))
    first, second = (engine.call("search", payload, caller=caller) for _ in range(2))
    assert len(second.text) < len(first.text) / 2
    assert engine.expand(second.capsule_id).decode() == first.text


def test_other_plugins_add_hits_and_a_broken_one_loses_nothing(corpus, engine):
    class Records:
        @hookimpl
        def capsule_search(self, query, limit):
            return f"Records:\n{query} {limit}"

    class Broken:
        @hookimpl
        def capsule_search(self):
            raise RuntimeError

    text = (
        Engine(engine.state.path, plugins=[Records(), Broken()]).call("search", {"query": "backoff", "limit": 2}).text
    )
    assert TEXTS["prose"] in text and text.endswith("Records:\nbackoff 2")


def test_a_confined_caller_may_only_search_and_list_and_sees_no_denied_file(engine, write):
    class Rules:
        @hookimpl
        def capsule_read_denied(self, path):
            return "a rule" if path.name == "private.txt" else None

    engine, confined = Engine(engine.state.path, plugins=[Rules()]), Caller(allowed=Effect.READ)
    write("open.txt", "quokka open"), write("private.txt", "quokka private")
    engine.call("index", ".")
    text = engine.call("search", "quokka", caller=confined).text
    assert "quokka open" in text and "private" not in text
    assert engine.call("remember", {"operation": "list"}, caller=confined).text == "No notes."
    for action, payload in [
        ("index", "."),
        ("remember", "a note"),
        ("remember", {"operation": "forget", "tag": "x"}),
        ("fetch", "file:///nothing"),
    ]:
        with pytest.raises(PayloadError, match="only reads"):
            engine.call(action, payload, caller=confined)


@pytest.mark.parametrize(
    "payload, cause",
    [
        ({}, "give query"),
        ({"query": " "}, "some text"),
        ({"query": "x" * 2001}, "2,000"),
        ({"queries": [*"abcdefghijklmnopq"]}, "16"),
    ],
)
def test_a_bad_search_names_its_cause(engine, payload, cause):
    with pytest.raises(PayloadError, match=cause):
        engine.call("search", payload)


def test_the_command_line_indexes_and_searches(capsule, write):
    write("guide.md", "# Guide\nThe quokka sleeps.")
    assert "nothing is indexed" in capsule("search", "quokka").stdout
    assert capsule("index", ".").stdout.strip() == "Indexed 1 file."
    assert "The quokka sleeps." in capsule("search", "sleeping quokka").stdout


def test_a_special_method_is_not_taken_for_the_plain_word(engine, workspace, hits):
    engine.call("index", {"content": "Slots, slots and more slots."}), engine.call("index", {"content": "x.__slots__"})
    assert [hit["snippet"][0] for hit in hits("__slots__")] == ["x", "S"]
    assert [hit["snippet"][0] for hit in hits("slot")] == ["S", "x"]


def test_a_document_about_the_subject_beats_one_that_mentions_it_in_passing(engine, workspace, hits):
    about = ["The quokka sleeps by day.", "Its habitat is scrub."] * 6
    passing = ["The habitat is no place for a quokka.", *["The wombat digs."] * 59]
    for title, sections in (("one", about), ("two", passing)):
        engine.call("index", {"content": "".join(f"# Part\n{text}\n" for text in sections), "title": title})
    assert hits("quokka habitat")[0]["title"] == "one"


def test_the_ending_of_a_page_is_no_word_of_its_title(engine, write, hits):
    write("a.html", "<html><h1>Zoo</h1><p>The quokka sleeps."), write("b.html", "<html><p>All about HTML.")
    engine.call("index", ".")
    assert [hit["title"] for hit in hits("html")] == ["b.html"]


def test_a_list_of_links_ranks_below_the_text_that_it_points_at(engine, workspace, hits):
    engine.call("index", {"content": "- [Quokka habitat](a.html)\n- [Quokka habitat map](b.html)", "title": "list"})
    engine.call("index", {"content": "Scrub and swamp make up the habitat of the quokka.", "title": "page"})
    assert [hit["title"] for hit in hits("quokka habitat")] == ["page", "list"]
