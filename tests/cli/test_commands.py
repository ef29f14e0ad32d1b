"""Help, generated commands, completion and errors."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path
from typing import Any

import attrs
import pytest

from capsule_cli.group import run_group
from capsule_core import Action, Engine, Result, __version__, hookimpl, option
from tests.cli.support import CAPSULE, at_terminal, install_plugin, is_gone, written_pid
from tests.plugins.hosts import log_rows as rows


@attrs.frozen(kw_only=True)
class Echo:
    """Give the payload back."""

    text: str = option("Any text.", positional=True)
    max_count: int = option("A number.", default=1)
    fresh: bool = option("A switch.", default=True)
    tags: tuple[str, ...] = option("Words.", default=())
    pairs: tuple[tuple[int, ...], ...] = option("Lists.", default=())
    ops: tuple[list[Any], ...] = option("Mixed lists.", default=())
    env: dict[str, str] | None = option("A mapping.", default=None)


class EchoPlugin:
    @hookimpl
    def capsule_actions(self):
        return [
            Action("echo", Echo, lambda payload, *_: Result("said", data={"got": attrs.asdict(payload)}, exit_code=5))
        ]


@pytest.fixture
def cli(capfd, private_world):
    """The click side in this process, with one more action."""
    engine = Engine(private_world / "state", plugins=[EchoPlugin()])

    def run(*args):
        status = run_group(list(args), engine, engine.plugins.gather("capsule_commands"), {})
        return status, *capfd.readouterr()

    run.engine = engine
    return run


@pytest.mark.parametrize(
    ("args", "fields"),
    [
        (["x"], {"text": "x", "max_count": 1, "fresh": True}),
        (["--text", "x", "--max_count", "3", "--no-fresh"], {"text": "x", "max_count": 3, "fresh": False}),
        (["--fresh is broken"], {"text": "--fresh is broken"}),
        (["[1]", "--tags", "a", "--tags", "[b]"], {"text": "[1]", "tags": ["a", "[b]"]}),
        (["x", "--ops", '["l",1]'], {"ops": [["l", 1]]}),
        (["x", "--pairs", "[1,2]"], {"pairs": [[1, 2]]}),
        (["x", "--pairs", "[[1,2],[3,4]]", "--env", '{"A":"b"}'], {"pairs": [[1, 2], [3, 4]], "env": {"A": "b"}}),
    ],
)
def test_an_action_s_fields_become_arguments_and_options(cli, args, fields):
    status, out, _ = cli("echo", "--json", *args)
    assert status == 5
    result = json.loads(out)
    assert result["text"] == "said"
    assert {name: result["got"][name] for name in fields} == fields


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["echo"], "Missing TEXT"),
        (["echo", "x", "--max-count", "many"], "'many' is not a number"),
        (["echo", "x", "--env", "{"], "is not JSON"),
        (["docter"], "Did you mean doctor?"),
        (["expand", "cap_0123456789abcdef", "--raw", "--start-line", "2"], "no other option"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(cli, args, cause):
    status, out, err = cli(*args)
    assert (status, out) == (2, "") and cause in err


def test_help_opens_with_the_everyday_commands_and_the_way_to_the_rest(cli):
    status, out, _ = cli()
    listed = set(re.findall(r"(?m)^  ([a-z]+)  ", out))
    assert status == 0 and len(listed) == 21 and "capsule help all" in out
    assert {"install", "doctor", "config", "run", "expand", "gain"} <= listed
    assert not {"hook", "freeze", "research"} & listed


def test_the_full_help_lists_each_command_once_and_each_has_help_of_its_own(cli):
    status, out, _ = cli("help", "all")
    assert status == 0 and "\x1b" not in out
    assert out.index("\nOutput:") < out.index("\n  expand ") < out.index("\nSet-up:") < out.index("\n  doctor ")
    names = {*cli.engine.actions, *(command.name for command in cli.engine.plugins.gather("capsule_commands"))}
    for name in names:
        assert out.count(f"\n  {name} ") == 1
        status, own, _ = cli(name, "--help")
        assert status == 0 and own.startswith(f"Usage: capsule {name}")


def test_help_is_also_a_word(cli):
    assert cli("help", "expand") == cli("expand", "--help") and cli("help") == cli("--help")


def test_version(cli):
    assert cli("--version")[:2] == (0, f"capsule {__version__}\n")


def test_expand_keeps_the_colour_codes_of_an_original(cli):
    capsule_id = cli.engine.store.put(b"one\n\x1b[31mtwo\x1b[0m\n")
    assert cli("expand", capsule_id, "--start-line", "2")[1] == "2\t\x1b[31mtwo\x1b[0m\n"


@pytest.mark.parametrize(("text", "cause"), [("cap_0123456789abcdef", "not in the store"), ("cap_1", "no capsule id")])
def test_an_unknown_id_is_one_clear_line(capsule, text, cause):
    done = capsule("expand", text, "--raw")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1) and cause in done.stderr


def test_show_prints_a_stored_output(capsule, engine):
    capsule_id = engine.store.put(b"one\ntwo\n")
    assert capsule("show", capsule_id).stdout == "1\tone\n2\ttwo\n"
    assert capsule("show", "--raw", capsule_id.upper()).stdout == "one\ntwo\n"
    assert "no capsule id" in capsule("show", "cap_1").stderr


def test_a_byte_order_mark_is_dropped_from_capsule_s_arguments_but_not_from_a_program_s(capsule, engine):
    capsule_id = engine.store.put(b"one\ntwo\n")
    assert capsule("expand", f"\ufeff{capsule_id}", "--ranges", "\ufeff[[2,2]]").stdout == "2\ttwo\n"
    assert capsule("run", "--", "echo", "\ufeffx").stdout == capsule("run", "echo", "\ufeffx").stdout == "\ufeffx\n"


@pytest.mark.parametrize("code_page", ["ascii", "cp1252", "cp437"])
def test_piped_output_is_utf_8_whatever_the_code_page(capsule, workspace, code_page):
    env = {**os.environ, "PYTHONIOENCODING": code_page}
    assert capsule("exclude", "command", "語", env=env, text=False).stdout == "command 語\n".encode()
    assert "≤90".encode() in capsule("install", "claude", "--strict", "--dry-run", env=env, text=False).stdout
    assert "語".encode() in capsule("config", "get", "語", env=env, text=False).stderr
    (workspace / "\udcff").mkdir()
    assert b"only valid UTF-8" in capsule("exclude", "project", "\udcff", env=env, text=False).stderr


def test_the_main_commands_need_no_rich(engine, tmp_path, monkeypatch):
    capsule_id = engine.reduce("line\n" * 900, max_chars=200).capsule_id
    rows.append(Path.home() / ".claude/projects/w/a.jsonl", rows.claude_reply("a"))
    (tmp_path / "rich.py").write_text("raise ModuleNotFoundError(name='rich')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for args in (["--help"], ["config"], ["gain"], ["audit"], ["explain", capsule_id], ["run", "--", "true"]):
        assert at_terminal(*args)[0] == 0, args


def test_a_reader_that_stops_early_causes_no_complaint(engine):
    capsule_id = engine.store.put(b"line\n" * 1_000_000)
    done = subprocess.run(f"'{CAPSULE}' expand {capsule_id} --raw | head -1", shell=True, capture_output=True)
    assert (done.stdout, done.stderr) == (b"line\n", b"")


def test_bash_completes_commands_and_values():
    script = """eval "$(capsule completion bash 2>/dev/null)"
    complete_last() {
        COMPREPLY=(); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _capsule_completion capsule; echo "${COMPREPLY[*]}"
    }
    complete_last capsule expa; complete_last capsule purge hi"""
    assert subprocess.check_output(["bash", "-c", script], text=True) == "expand\nhistory\n"


def test_zsh_completes_what_is_typed_at_its_prompt(need):
    script = r"""zmodload zsh/zpty; zpty shell zsh -f -i
    zpty -w shell 'autoload -Uz compinit; compinit -u -D; eval "$(capsule completion zsh)"; print re""ady'
    zpty -r -m shell screen '*ready*'
    zpty -w shell $'capsule expa\t--help'
    zpty -r -m shell screen '*Usage: capsule *]*'; print -r -- $screen"""
    screen = subprocess.check_output([need("zsh"), "-fc", script], env={**os.environ, "TERM": "xterm"}, timeout=120)
    assert b"Usage: capsule expand" in screen


def test_fish_completes_commands_and_values(need):
    script = "capsule completion fish | source; complete -C 'capsule expa'; complete -C 'capsule purge hi'"
    lines = subprocess.check_output([need("fish"), "--no-config", "-c", script], text=True).splitlines()
    assert [line.partition("\t")[0] for line in lines] == ["expand", "history"]


@pytest.mark.parametrize(("words", "number"), [(["call", "batch"], signal.SIGHUP), (["batch"], signal.SIGTERM)])
def test_a_signal_to_an_action_s_command_ends_what_it_started(workspace, words, number):
    commands = [{"command": "echo $$ > pid; exec sleep 600"}]
    given = [json.dumps({"commands": commands})] if "call" in words else ["--commands", json.dumps(commands)]
    with subprocess.Popen([CAPSULE, *words, *given]) as process:
        child = written_pid(workspace / "pid")
        process.send_signal(number)
    assert process.returncode == 130 and is_gone(child)


def test_an_id_expands_in_a_folder_that_has_been_deleted(engine, workspace):
    capsule_id = engine.store.put(b"kept")
    script = f'rmdir "$PWD"; capsule expand {capsule_id}; capsule call --read-only expand {capsule_id}'
    assert subprocess.check_output(["bash", "-c", script], text=True) == "1\tkept\n" * 2


def test_a_person_at_a_terminal_is_asked_but_an_agent_s_terminal_is_not(engine):
    capsule_id = engine.store.put(b"kept")
    args, answers = ("purge", "--capsule-id", capsule_id), [("for good?", "y\n")]
    status, screen = at_terminal(*args, answers=answers, env={"CODEX_THREAD_ID": "1"})
    assert status == 1 and "for good?" not in screen and engine.expand(capsule_id) == b"kept"
    status, screen = at_terminal(*args, answers=answers)
    assert status == 0 and f"Deleted {capsule_id}" in screen


def test_help_has_colour_at_a_terminal_unless_it_is_turned_off():
    assert "\x1b[1mSet up" in at_terminal("--help")[1]
    assert "\x1b" not in at_terminal("--help", env={"NO_COLOR": "1"})[1]


def test_a_plugin_s_command_takes_a_shared_name_only_for_arguments_that_it_claims(capsule, tmp_path, monkeypatch):
    source = """
from capsule_core import Command, hookimpl
@hookimpl
def capsule_commands():
    return [Command("discover", "Mine.", lambda: lambda args, engine: 42, claims=lambda args, _: args == ["mine"])]
"""
    install_plugin(tmp_path / "site", monkeypatch, source)
    assert capsule("discover", "mine").returncode == 42
    assert capsule("discover", "expand").stdout.startswith("expand:")


def test_a_broken_plugin_is_listed_with_its_error(capsule, tmp_path, monkeypatch):
    install_plugin(tmp_path / "site", monkeypatch, "import no_such_module")
    done = capsule("plugins")
    assert done.returncode == 1 and "extra (extra 1): NOT LOADED: ModuleNotFoundError" in done.stdout
    assert "commands (capsule-evidence" in done.stdout


class TestSwitches:
    def test_off_and_on(self, cli):
        cli("off")
        assert not cli.engine.applies()
        cli("on")
        assert cli.engine.applies()

    def test_an_exclusion_applies_once_and_can_be_taken_back(self, cli, workspace):
        for _ in range(2):
            assert cli("exclude", "project")[:2] == (0, f"project {workspace}\n")
        assert not cli.engine.applies(cwd=workspace / "below")
        assert cli("exclude", "project", ".", "--remove")[1] == "Nothing is excluded.\n"
        assert cli.engine.applies(cwd=workspace)

    def test_a_file_keeps_its_comments_case_and_line_ends(self, cli):
        cli.engine.state.write(
            "settings.toml", b'\xef\xbb\xbf# mine\r\n[Output]\r\nExclude_Commands = ["^a"] # why\r\n'
        )
        cli("exclude", "command", r'^b\s"')
        written = (cli.engine.state.path / "settings.toml").read_bytes()
        assert written == b'# mine\r\n[Output]\r\nExclude_Commands = ["^a", "^b\\\\s\\""] # why\r\n'
        assert not cli.engine.applies(command='b "x"')

    @pytest.mark.parametrize(
        ("settings", "pattern", "cause"), [(b"[output", "^a", "settings.toml cannot be read"), (b"", "(", "pattern")]
    )
    def test_after_a_mistake_the_file_is_as_it_was(self, capsule, engine, settings, pattern, cause):
        engine.state.write("settings.toml", settings)
        done = capsule("exclude", "command", pattern)
        assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr
        assert (engine.state.path / "settings.toml").read_bytes() == settings
