import copy
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capsule_core import Engine, MemoryStore, PayloadError, recovery_id
from capsule_core.plugin import StoreError
from capsule_core.tools import Tools
from tests.library.rules import APIS, check, outputs_in, response, results, source

every_api = pytest.mark.parametrize("api", APIS)
PROMPT = "Find why the heron total is wrong."
HOUR = 3600


def engine_on(store):
    return Engine(store=store, installed_plugins=False, environ={"CAPSULE_HISTORY_MIN_TOKENS": "1000"})


class Chat:
    """An agent loop that holds each request to the provider's rules."""

    def __init__(self, api, *, feeds_back=False, store=None):
        self.api, self.feeds_back, self.store, self.now, self.count = api, feeds_back, store or MemoryStore(), 0, 0
        self.engine = engine_on(self.store)
        self.messages = [{"role": "user", "content": PROMPT}]
        self.send()

    def send(self, **options):
        before = copy.deepcopy(self.messages)
        self.sent = self.engine.compact(self.messages, now=self.now, **options)
        assert self.messages == before
        check(self.api, self.sent)
        if self.feeds_back:
            self.messages = list(self.sent)
        return self.sent

    def add(self, calls, outputs):
        self.count += 1
        self.messages += response(self.api, self.sent, self.count, calls) + results(self.api, self.count, outputs)

    def read(self, *names, idle=1, **options):
        self.add([("read_file", {"path": f"{name}.py"}) for name in names], list(map(source, names)))
        self.now += idle
        return self.send(**options)

    def say(self, text):
        self.count += 1
        self.messages += [*response(self.api, self.sent, self.count, [], "Done."), {"role": "user", "content": text}]
        return self.send()

    def fill(self, label="f"):
        for number in range(20):
            self.read(f"{label}{number}")

    def read_until_folded(self):
        assert any("folded old history" in self.read(f"f{number}").notice for number in range(40))

    def fold(self, name="last"):
        assert "folded old history" in self.read(name, idle=2 * HOUR).notice
        return self.sent

    def stored(self):
        return b"".join(map(self.engine.expand, self.store.sizes())).decode()


def assert_no_reference_dangles(sent):
    texts = [text for text in outputs_in(sent) if not text.startswith("[Capsule folded")]
    for at, text in enumerate(texts):
        if "shown earlier" in text:
            assert any(recovery_id(text) == id_of(earlier) for earlier in texts[:at] if "shown earlier" not in earlier)


def id_of(text):
    return recovery_id(text) or MemoryStore().put(text.encode())


@every_api
def test_a_repeated_read_becomes_a_reference_that_expands(api):
    chat = Chat(api)
    chat.read("a")
    view = outputs_in(sent := chat.read("a"))[-1]
    assert "shown earlier" in view
    assert chat.engine.expand(recovery_id(view)).decode() == source("a")
    assert 0.4 < sent.saved_tokens / sent.original_tokens < 0.7


@every_api
@pytest.mark.parametrize("feeds_back", [False, True])
def test_a_reference_gets_its_text_back_when_the_first_read_is_trimmed(api, feeds_back):
    chat = Chat(api, feeds_back=feeds_back)
    chat.read("a")
    first = len(chat.messages)
    chat.read("a")
    del chat.messages[1:first]
    (text,) = outputs_in(chat.engine.compact(chat.messages))
    assert "total_a_40 " in text


@every_api
def test_a_fold_keeps_the_prompt_out_of_the_store_and_the_rest_in_reach(api):
    chat = Chat(api)
    chat.fill()
    sent = chat.fold("f0")
    assert len(json.dumps(sent)) < len(json.dumps(chat.messages)) / 3
    assert sent[0] == {"role": "user", "content": PROMPT}
    assert "heron" not in chat.stored() and "call_1_0" not in chat.stored()
    assert "total_f0_40 " in outputs_in(sent)[-1]
    call = next(line for line in outputs_in(sent)[0].split("\n") if "capsule_read" in line)
    arguments = call[call.index("{") : call.index("}}") + 2].replace("a|b", "total_f3_7 ")
    assert "price_7" in Tools(chat.engine).call("capsule_read", arguments).text


steps = st.tuples(st.lists(st.sampled_from("abcdefghijklmnop"), max_size=3), st.booleans(), st.booleans())


@every_api
@settings(max_examples=6, suppress_health_check=list(HealthCheck))
@given(st.lists(steps, min_size=8, max_size=14), st.booleans())
def test_any_conversation_stays_valid_and_only_grows_between_folds(api, script, feeds_back):
    chat = Chat(api, feeds_back=feeds_back)
    chat.fill()
    for names, is_late, is_other_worker in script:
        before = chat.sent
        if is_other_worker:
            chat.engine = engine_on(chat.store)
        sent = chat.read(*names, idle=2 * HOUR if is_late else 1) if names else chat.say("Go on.")
        assert sent.notice or json.dumps(sent[: len(before)]) == json.dumps(before)
        assert engine_on(chat.store).compact(chat.messages, now=chat.now) == sent
        assert_no_reference_dangles(sent)
    assert not chat.engine.state.read("errors.log")


def test_another_engine_on_the_folder_repeats_views_and_folds_whatever_its_settings(private_world):
    chat = Chat("anthropic")
    chat.engine = Engine(private_world / "state", installed_plugins=False)
    chat.read_until_folded()
    before = chat.read("last")
    changed = {"CAPSULE_HISTORY_FOLD": "0", "CAPSULE_OUTPUT_PASSTHROUGH_CHARS": "100000"}
    chat.engine = Engine(private_world / "state", installed_plugins=False, environ=changed)
    assert chat.read("new")[: len(before)] == before


def test_images_marks_unknown_blocks_and_words_beside_results_survive():
    chat = Chat("anthropic")
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    chat.read("a")
    marked = {"type": "text", "text": source("a"), "cache_control": {"type": "ephemeral"}}
    chat.add([("read_file", {"path": "a.py"})], [[image, marked]])
    kept, text = outputs_in(chat.send())[-1]
    assert kept == image and "shown earlier" in text["text"] and text["cache_control"] == marked["cache_control"]
    chat.add([("read_file", {"path": "b.py"})], [source("b")])
    chat.messages[-1]["content"].append({"type": "text", "text": "Mind the egret."})
    chat.send()
    chat.add([("ask_user", {"question": "Which?"})], ["The ibis. " * 300])
    chat.messages[-2]["content"].insert(1, {"type": "novel", "value": 7})
    chat.send()
    chat.fill()
    sent = json.dumps(chat.fold())
    assert all(word in sent for word in ("AAAA", "ephemeral", "egret", "novel", "ibis", "total_a_40 "))
    assert "total_b_40 " not in sent
    assert "egret" not in chat.stored() and "ibis" not in chat.stored()
    chat.fill("g")
    assert "egret" in json.dumps(chat.fold("end"))


def test_a_mark_that_moves_does_not_lose_the_fold():
    chat = Chat("anthropic")
    chat.fill()
    chat.add([("read_file", {"path": "z.py"})], [source("z")])
    block = chat.messages[-1]["content"][0]
    block["cache_control"], chat.now = {"type": "ephemeral"}, HOUR
    size = len(chat.send())
    del block["cache_control"]
    assert len(chat.read("y")) == size + 2 < len(chat.messages)


def test_a_conversation_that_began_without_capsule_loses_the_thinking_that_views_would_break():
    messages = [{"role": "user", "content": PROMPT}]
    for number in range(3):
        messages += response("anthropic", messages, number, [("read_file", {"path": "a.py"})])
        messages += results("anthropic", number, [source("a")])
    with pytest.raises(AssertionError, match="thinking"):
        check("anthropic", [messages[0], *messages[3:]])
    check("anthropic", sent := engine_on(MemoryStore()).compact(messages))
    assert sent.saved_tokens > 0


def test_calls_that_alternate_with_results_do_not_outlive_their_reasoning():
    chat = Chat("responses")
    for number in range(8):
        names = [f"m{number}{at}" for at in range(5)]
        chat.add([("read_file", {"path": name}) for name in names], list(map(source, names)))
        chat.messages[-10:] = [
            each for pair in zip(chat.messages[-10:-5], chat.messages[-5:], strict=True) for each in pair
        ]
        chat.send()
    assert any(item.get("call_id", "").startswith("call_8") and "name" in item for item in chat.fold())


@every_api
def test_a_file_of_secrets_is_never_stored(api):
    chat = Chat(api)
    for _ in range(2):
        chat.add([("fetch_contents", {"path": ".env"})], [source("hidden")])
        chat.send()
    chat.fill()
    chat.fold()
    assert "total_hidden" not in chat.stored()


def test_a_result_that_only_quotes_a_view_is_not_taken_for_it():
    chat = Chat("chat")
    chat.read("a")
    quote = f"The page says:\n{outputs_in(chat.read('a'))[-1]}"
    chat.add([("fetch", {"url": "page"})], [quote])
    assert outputs_in(chat.send())[-1] == quote


def test_checkpoints_are_collected_even_if_no_result_is_shortened():
    store, limits = MemoryStore(), {"CAPSULE_CACHE_MAX_ENTRIES": "4", "CAPSULE_CACHE_MIN_RECENT": "0"}
    engine = Engine(store=store, installed_plugins=False, environ=limits)
    for number in range(20):
        engine.compact(response("chat", [], number, [("now", {})]) + results("chat", number, ["noon"]))
    assert 0 < store.usage().entries <= 6


@every_api
def test_the_programs_own_notes_are_folded_if_it_names_them(api):
    chat = Chat(api)
    chat.read("a")
    chat.say("<job>The crane job has ended.</job>")
    chat.say("Mind the egret.")
    chat.fill()
    sent = json.dumps(chat.read("b", idle=2 * HOUR, is_note=lambda text: text.startswith("<job>")))
    assert ("crane" in sent, "crane" in chat.stored()) == (False, True)
    assert ("egret" in sent, "egret" in chat.stored()) == (True, False)


def test_a_full_window_folds_by_the_providers_count():
    chat = Chat("chat")
    chat.read("a", usage={"prompt_tokens": 500})
    chat.fill()
    assert not chat.read("b", context_window=60_000).notice
    assert "in place of a summary" in chat.read("c", context_window=60_000, usage={"prompt_tokens": 50_000}).notice


def test_a_failing_store_leaves_what_was_sent_and_passes_what_is_new():
    class Failing(MemoryStore):
        is_down = False

        def put(self, *args, **options):
            if self.is_down:
                raise StoreError("The disk is full.")
            return super().put(*args, **options)

    chat = Chat("anthropic", store=Failing())
    chat.read("a")
    before = chat.read("a")
    chat.store.is_down = True
    assert chat.read("a")[: len(before)] == before and outputs_in(chat.sent)[-1] == source("a")
    chat.store.is_down = False
    assert "shown earlier" in outputs_in(chat.read("a"))[-1]


def test_after_a_purge_every_id_expands_again():
    chat = Chat("anthropic")
    chat.read("a")
    chat.read("a")
    chat.store.clear()
    assert chat.engine.expand(recovery_id(outputs_in(chat.read("b"))[1])).decode() == source("a")


def test_an_engine_with_a_memory_store_writes_no_file(private_world):
    chat = Chat("chat")
    chat.engine = Engine(store=chat.store)
    chat.read_until_folded()
    assert [path for path in private_world.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ("Hello", "takes a list"),
        ([None], "Message 0 .* NoneType"),
        ([{"role": "model", "parts": []}], "role is 'model'"),
        ([{"role": "tool", "content": "x"}], "lacks 'tool_call_id'"),
        (results("chat", 1, ["x"]) + results("anthropic", 1, ["x"]), "Message 1 .* anthropic format"),
    ],
)
def test_an_unreadable_message_is_named(messages, cause):
    with pytest.raises(PayloadError, match=cause):
        engine_on(MemoryStore()).compact(messages)


@every_api
def test_a_result_without_its_call_leaves_all_unchanged(api):
    chat = Chat(api)
    chat.read("a")
    chat.read("a")
    messages = chat.messages + results(api, 99, ["x"])
    assert chat.engine.compact(messages) == messages


@every_api
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_damage_anywhere_gives_a_clear_error_or_a_list(api, data):
    messages = [{"role": "user", "content": PROMPT}]
    for number in range(2):
        messages += response(api, [], number, [("bash", {"command": "ls"})]) + results(api, number, ["a.py"])
    holder = messages
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (holder[key] and isinstance(holder[key], (dict, list)) and data.draw(st.booleans())):
            break
        holder = holder[key]
    holder[key] = data.draw(st.sampled_from([None, 3, "", "\ud800", b"x", [], [[]], {}, {"type": []}]))
    try:
        assert engine_on(MemoryStore()).compact(messages) == messages
    except PayloadError as error:
        assert "Nothing was changed" in str(error)
