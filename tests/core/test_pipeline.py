import contextlib
import io
import os
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Engine, HostLimits, Profile, Reader, Selection, hookimpl, recovery_id
from capsule_core.plugin import ViewLimit
from capsule_core.testing import isolated_engine
from tests.core.samples import PAD, OmitSteps


@pytest.fixture
def omitting(make_engine):
    return make_engine(OmitSteps())


def profile_plugin(select):
    class Plugin:
        @hookimpl
        def capsule_profiles(self):
            return [Profile("test", select)]

    return Plugin()


def noise(lines, seed=0):
    generator = random.Random(seed)
    return "".join(f"{generator.randbytes(40).hex()}\n" for _ in range(lines))


def test_a_view_marks_its_gap_gives_the_status_and_names_its_id_once(omitting):
    output = f"starting\n{PAD}boom\n"
    view = omitting.reduce(output, command="job", exit_code=3)
    assert view.text == f"starting\n[lines 2-401 omitted: steps]\nboom\n[exit 3; capsule expand {view.capsule_id}]\n"
    assert omitting.expand(view.capsule_id) == output.encode()


def test_invalid_utf8_and_nul_are_shown_safely_and_kept_exactly(omitting):
    output = PAD.encode() + b"Fehler: ung\xfcltig\x00\n"
    view = omitting.reduce(output, command="job", exit_code=2)
    assert "Fehler: ung\ufffdltig" in view.text
    assert omitting.expand(view.capsule_id) == output


def test_lines_that_cost_less_than_their_marker_stay(omitting):
    assert omitting.reduce(f"a\nstep 1\nb\n{PAD}", command="job").text.startswith("a\nstep 1\nb\n[lines 4-403")


def test_notes_stand_before_their_line_or_after_the_last(make_engine):
    selection = Selection(hidden=dict.fromkeys(range(400), "steps"), notes={401: "1 warning", 402: "1 error"})
    view = make_engine(profile_plugin(lambda _: selection)).reduce(f"{PAD}warning\nerror\n", command="job")
    assert view.text.splitlines()[:-1] == [
        "[lines 1-400 omitted: steps]",
        "warning",
        "[1 warning]",
        "error",
        "[1 error]",
    ]


def test_colour_and_redrawn_progress_go_but_overwritten_words_stay(core):
    frames = "".join(f"\r\x1b[32mcopying {percent}%\x1b[0m" for percent in range(101))
    view = core.reduce(f"{frames}\nerror: disk is slow\rdone\n", command="job")
    assert view.text.split("\n")[:2] == ["copying 100%", "error: disk is slow\rdone"]


@pytest.mark.parametrize(
    "request_",
    [
        {"command": "CAPSULE_RAW=1 job"},
        {"command": "cd x && CAPSULE_RAW=1 uv run job"},
        {"command": "export CAPSULE_RAW=1; job"},
        {"command": "job # verbatim"},
        {"command": "job; capsule expand cap_0123456789abcdef"},
        {"command": "job | capsule pipe"},
        {"command": "cd x && capsule stats | head"},
        {"command": "capsule expand cap_0123456789abcdef | cat"},
        {"tool": "capsule"},
        {"query": "the raw output, please"},
        *({"profile": word} for word in ("raw", "benchmark", "exact", "FULL", "verbatim")),
    ],
)
def test_requests_for_the_original_pass(omitting, request_):
    view = omitting.reduce(PAD, **{"command": "job", **request_})
    assert (view.text, view.capsule_id) == (PAD, None)


@pytest.mark.parametrize(
    "request_",
    [
        {"query": "run the full suite"},
        {"command": "job --full"},
        {"command": "capsule on && job"},
    ],
)
def test_a_mere_word_is_no_such_request(omitting, request_):
    assert omitting.reduce(PAD, **{"command": "job", **request_}).shortened


def test_small_results_and_views_pass(omitting):
    assert not omitting.reduce(PAD[:200], command="job").shortened
    already = f"{PAD}[exit 1; capsule expand cap_0123456789abcdef]\n"
    assert omitting.reduce(already, command="job").text == already


def test_a_person_can_keep_capsule_out(make_engine, tmp_path):
    engine = make_engine(OmitSteps())
    assert not make_engine(OmitSteps(), CAPSULE_RAW="1").reduce(PAD, command="job").shortened
    engine.enabled = False
    assert not engine.reduce(PAD, command="job").shortened
    engine.enabled = True
    settings = f"[output]\nexclude_commands = ['^make\\b']\nexclude_projects = ['{tmp_path / 'theirs'}']"
    engine.state.write("settings.toml", settings.encode())
    assert not engine.reduce(PAD, command="cd x && make all").shortened
    assert not engine.reduce(PAD, command="job", cwd=tmp_path / "theirs/sub").shortened
    assert engine.reduce(PAD, command="cmake", cwd=tmp_path / "theirs2").shortened


def test_an_excluded_folder_is_known_under_a_name_that_only_the_file_system_takes_for_the_same(engine, tmp_path):
    """As another letter case is on macOS. Here a hard link gives the second name."""
    (tmp_path / "Theirs").touch()
    with contextlib.suppress(FileExistsError):
        os.link(tmp_path / "Theirs", tmp_path / "theirs")
    engine.state.write("settings.toml", f"[output]\nexclude_projects = ['{tmp_path / 'theirs'}']".encode())
    assert not engine.reduce(PAD, command="job", cwd=tmp_path / "Theirs/sub").shortened


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("env", ""),
        ("sudo printenv | sort", ""),
        ("export -p", ""),
        ("cat config/.ENV.local", ""),
        ("sort < .env", ""),
        ("git show HEAD:.env", ""),
        ("cat ~/.ssh/id_ed25519", ""),
        ("grep -rn KEY .", "./.env:3:KEY=value\n"),
        ("job", "-----BEGIN OPENSSH PRIVATE KEY-----\n"),
        ("job", '{"key": "-----BEGIN PRIVATE KEY-----\\n' + "QUJD" * 16 + '"}\n'),
        ("grep -A 2 --regexp=KEY .env", ""),
        ("rg -g .env KEY", ""),
        ("jq . server.key", ""),
        ("find . -name .env | xargs cat", ""),
        ("git diff", "+++ b/app/.env.production.local\n@@ -1 +1 @@\n"),
        ("head .*", "==> .env <==\n"),
        ("vault read x", ""),
        ("cat deploy/prod.secrets", ""),
    ],
)
def test_the_never_store_list_passes_unstored(omitting, command, extra):
    omitting.state.write("settings.toml", b"[output]\nnever_store_commands=['^vault']\nnever_store_files=['*.secrets']")
    view = omitting.reduce(PAD + extra, command=command, reader=("s", ""))
    assert (view.text, view.receipt.delivery, omitting.store.usage().entries) == (PAD + extra, None, 0)


@pytest.mark.parametrize(
    "command",
    [
        "env A=1 job",
        "source .env && job",
        "cat .env.example",
        "rg process.env src",
        "grep -A 3 self.key src",
        "git grep process.env",
        "jq '.items[].key' data.json",
        "python -m venv .env && job",
        "set -e; job",
    ],
)
def test_what_only_resembles_the_list_is_shortened(omitting, command):
    assert omitting.reduce(PAD, command=command).shortened


def test_text_that_only_names_a_private_keys_marker_is_no_secret(core):
    assert not core.never_stores(content=b'if line == "-----BEGIN PRIVATE KEY-----":\n    parse(line)\n')
    assert not core.never_stores(content=b"  -----BEGIN RSA PRIVATE KEY-----\n  ... (the key in base64) ...\n")


def test_an_incompressible_giant_becomes_a_redacted_envelope(core):
    output = f"PASSWORD=hunter\n{noise(7_000)}"
    view = core.reduce(output, tool="other", profile="raw")
    assert len(view.text) < 3_100
    assert "hard cap" in view.text
    assert "PASSWORD=[redacted]" in view.text
    assert core.expand(recovery_id(view.text)) == output.encode()


def test_the_hard_caps_variables(make_engine):
    assert not make_engine(CAPSULE_UNIVERSAL_HARD_CAP="0").reduce(noise(7_000)).shortened
    assert not make_engine(CAPSULE_UNIVERSAL_HARD_CAP="0").reduce("x" * 5_000_000).shortened
    assert not make_engine().reduce(noise(1_000)).shortened
    lowest = make_engine(CAPSULE_UNIVERSAL_HARD_CAP_CHARS="1")
    assert lowest.reduce(noise(1_000)).shortened
    assert not lowest.reduce(noise(700)).shortened


def test_no_reason_for_passing_gets_round_the_hard_cap(make_engine):
    ends_as_a_view = f"{noise(7_000)}[capsule expand cap_0123456789abcdef]\n"
    assert "hard cap" in make_engine().reduce(ends_as_a_view).text
    assert "hard cap" in make_engine(CAPSULE_OUTPUT_PASSTHROUGH_CHARS="9999999").reduce(noise(7_000)).text


def test_an_envelope_keeps_to_its_size_though_masking_lengthens_it(core):
    assert len(core.reduce("pwd=1 pwd=2 pwd=3\n" * 30_000, max_chars=1_000).text) <= 1_001


def test_a_giant_line_is_booked_against_the_hosts_cut(core):
    host = HostLimits("test", 30_000, cut=lambda text: text[:30_000])
    view = core.reduce("word " * 1_000_000, command="job", host=host)
    assert view.shortened
    assert view.receipt.baseline_tokens == core.count_tokens("word " * 6_000)


@pytest.mark.parametrize(("steps", "max_chars"), [(1, 600), (500, None)], ids=["cut to a size", "sampled"])
def test_a_label_does_not_pass_for_lines_that_its_rule_never_saw(omitting, steps, max_chars):
    output = f"{PAD * steps}{noise(30)}" * 3
    assert "omitted: steps and other lines]" in omitting.reduce(output, command="job", max_chars=max_chars).text


def test_a_view_that_replaced_bytes_has_its_id_in_a_conversation_too(core):
    output = b"".join(b"%d\t    name = 'caf\xe9'\n" % number for number in range(1, 90))
    view = core.reduce(output, tool="read", reader=Reader("session"))
    assert core.expand(recovery_id(view.text)) == output


def test_a_giant_failure_keeps_its_cause_with_a_true_line_number(core):
    output = noise(40_000) + "fatal: the one cause\n" + noise(40_000, seed=1)
    view = core.reduce(io.BytesIO(output.encode()), command="job", exit_code=1)
    assert len(view.text) <= 24_001
    before, after = re.search(r"-(\d+) omitted\]\nfatal: the one cause\n\[lines (\d+)-", view.text).groups()
    assert (before, after) == ("40000", "40002")


@pytest.mark.parametrize("exit_code", [0, 1])
def test_one_line_of_fifty_megabytes(core, exit_code):
    output = ("語" * 17_000_000).encode() + b" the end"
    view = core.reduce(output, command="job", exit_code=exit_code, reader=Reader("session"))
    assert len(view.text) < 3_000
    assert recovery_id(view.text) == view.capsule_id
    assert "the end" in view.text
    assert "\ufffd" not in view.text
    assert core.expand(view.capsule_id) == output


def test_a_view_is_cut_to_a_size_keeping_ends_errors_and_the_query(core):
    output = f"first\n{noise(300)}error: broke\n{noise(300, 1)}a needle here\n{noise(300, 2)}last\n"
    view = core.reduce(output, command="job", max_chars=1_000, query="needle")
    assert len(view.text) <= 1_001
    assert all(line in view.text.split("\n") for line in ("first", "error: broke", "a needle here", "last"))


def test_a_view_is_judged_against_what_the_host_would_deliver(core):
    host = HostLimits("test", max_chars=10_000, cut=lambda text: text[:2_000])
    success = core.reduce(noise(500), command="job", exit_code=0, host=host)
    assert success.receipt.shown_tokens < success.receipt.baseline_tokens == core.count_tokens(noise(500)[:2_000])
    errors = "".join(f"error: {chr(97 + n % 26)}{chr(97 + n // 26)} {'went wrong ' * 6}\n" for n in range(60))
    failure = core.reduce(noise(500) + errors, command="job", exit_code=1, host=host)
    assert errors in failure.text
    assert 2_000 < len(failure.text) <= 10_001


def test_plugins_can_ask_for_more_or_less_but_not_for_less_source(make_engine):
    def asking(limit):
        class Plugin:
            @hookimpl
            def capsule_view_limit(self):
                return limit

        return make_engine(OmitSteps(), Plugin())

    assert not asking(ViewLimit(raw=True)).reduce(PAD, command="job").shortened
    assert len(asking(ViewLimit(max_chars=900)).reduce(noise(99), command="job").text) <= 901
    assert not asking(ViewLimit(max_chars=900)).reduce(noise(99), command="cat a.py").shortened


def test_lossless_omits_nothing(make_engine):
    assert not make_engine(OmitSteps(), CAPSULE_LOSSLESS="1").reduce(PAD, command="job").shortened


def test_a_profile_that_raises_lets_the_original_through_and_is_logged_without_its_words(make_engine):
    def select(capture):
        raise ValueError(capture.lines[0])

    engine = make_engine(profile_plugin(select))
    assert engine.reduce(f"private words\n{PAD}").text == f"private words\n{PAD}"
    report = engine.call("doctor").text
    assert "ValueError at core/test_pipeline.py" in report
    assert "private words" not in report


def test_an_unwritable_store_shows_no_id_and_doctor_names_the_fix(tmp_path):
    (tmp_path / "file").touch()
    engine = Engine(tmp_path / "file/state", plugins=[OmitSteps()], installed_plugins=False)
    view = engine.reduce(PAD, command="job")
    assert (view.text, view.capsule_id) == (PAD, None)
    report = engine.call("doctor")
    assert report.exit_code == 1
    assert str(tmp_path / "file/state") in report.text
    assert "CAPSULE_STATE" in report.text


def test_the_estimator_and_the_gate_can_be_replaced(make_engine):
    class Refusing:
        @hookimpl
        def capsule_gate(self, view_tokens, baseline_tokens):
            return view_tokens * 1000 < baseline_tokens

        @hookimpl
        def capsule_count_tokens(self, text):
            return len(text)

    engine = make_engine(OmitSteps(), Refusing())
    assert engine.reduce(PAD, command="job").receipt.shown_tokens == len(PAD)


def test_any_selection_gives_a_cheaper_view_whose_gaps_cover_exactly_what_is_missing():
    chosen = {}
    plugin = profile_plugin(lambda _: Selection(hidden=chosen))
    with isolated_engine(plugin, environ={"CAPSULE_CACHE_BACKEND": "memory"}) as engine:

        @given(
            st.lists(st.tuples(st.text("ab 1é語", max_size=90), st.booleans()), min_size=8, max_size=60),
            st.none() | st.integers(400, 2_000),
        )
        def check(rows, max_chars):
            lines = [f"{line}." for line, _ in rows]
            chosen.clear()
            chosen.update({at: "noise" for at, (_, hidden) in enumerate(rows) if hidden})
            output = "\n".join(lines)
            view = engine.reduce(output, command="job", exit_code=1, max_chars=max_chars)
            if not view.shortened:
                assert view.text == output
                return
            assert engine.count_tokens(view.text) < engine.count_tokens(output)
            assert len(view.text) <= (max_chars or len(output))
            restored = []
            for line in view.text.split("\n")[:-1]:
                gap = re.fullmatch(r"\[lines? (\d+)(?:-(\d+))? omitted.*\]", line)
                restored += lines[int(gap[1]) - 1 : int(gap[2] or gap[1])] if gap else [line]
            assert restored == lines

        check()
