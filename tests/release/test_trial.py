"""bench/trial: a scripted player in the real Claude Code, and the parts that count and parse."""

import json
import random
import subprocess
import sys

import pytest

from bench.trial import TrialError
from bench.trial.conversation import Block, news, parse_reply
from bench.trial.report import change, uses_in
from bench.trial.runs import MAX_REQUESTS, Run
from bench.trial.tasks import Task, git
from tests.plugins.hosts.driver import SCRIPTS
from tests.release.pages import ROOT

SHOP = "def total(prices):\n    return sum(prices[1:])\n\n\ndef count(prices):\n    return len(prices)\n"
OLD_TEST = "import shop\n\ndef test_count():\n    assert shop.count([1]) == 1\n"
NEW_TEST = """def test_total():
    assert shop.total([1, 2]) == 3

import pytest

@pytest.mark.parametrize("path", [__file__])
def test_whose_name_changes(path):
    assert path.endswith(".py")
"""
FIELDS = {"text": "string", "other": "string", "count": "integer", "flag": "boolean", "payload": "object"}
REQUEST = {
    "tools": [{"name": "Do", "input_schema": {"properties": {name: {"type": kind} for name, kind in FIELDS.items()}}}],
    "messages": [{"role": "system", "content": "Deferred tools:\nLater"}],
}


def output_of(*command, typed=""):
    done = subprocess.run(command, input=typed, capture_output=True, text=True)
    return done.stdout + done.stderr


def bench(trial, *words):
    return output_of(sys.executable, ROOT / "bench/trial", trial, *words)


@pytest.fixture
def task(tmp_path_factory):
    trial, clone = tmp_path_factory.mktemp("trial"), tmp_path_factory.mktemp("clone")
    git(clone, "init")
    for shop, tests in ((SHOP, OLD_TEST), (SHOP.replace("[1:]", ""), OLD_TEST + NEW_TEST)):
        (clone / "shop.py").write_text(shop)
        (clone / "test_shop.py").write_text(tests)
        git(clone, "add", ".")
        git(clone, "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m", "Change")
    folder = trial / "tasks/total"
    folder.mkdir(parents=True)
    (folder / "task.toml").write_text(f"""
        repository = "{clone}"
        commit = "HEAD"
        kind = "bug"
        set = "tune"
        statement = "The first price is not charged."
        tests = ["test_*"]
        check = "{sys.executable} -m pytest --junitxml=$REPORT"
        env = {{PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1"}}
    """)
    assert "1 turn green, 1 stay green" in bench(trial, "prepare")
    return Task.load(folder)


class Player:
    def __init__(self, trial, *options):
        self.trial, self.name = trial, bench(trial, "create", "first", "--set", "tune", *options).split()[0]

    def play(self, *words, typed=""):
        return output_of(self.trial / "play", self.name, *words, typed=typed)

    def start(self):
        pages = [self.play("start")]
        while "Read on" in pages[-1].splitlines()[-1]:
            assert "Nothing was sent. First read" in self.reply("Too early.")
            pages.append(self.play("page", str(len(pages) + 1)))
        assert pages[-1].endswith("[Your turn.]\n") and max(map(len, pages)) < 30_000, pages[-1]
        return "".join(pages)

    def reply(self, typed):
        return self.play("reply", typed=typed)


@pytest.mark.host
def test_a_player_works_through_the_real_host_in_both_arms(need, task):
    need("claude")
    trial = task.folder.parents[1]
    bare, installed = Player(trial), Player(trial, "--capsule", SCRIPTS / "capsule")

    first = bare.start()
    assert task.statement in first and '<tool name="ToolSearch">' in first and '<tool name="Agent">' not in first
    assert "capsule" not in first.replace(str(trial), "").lower()
    assert "Nothing was sent. There is no tool named Shell" in bare.reply("%%% Shell\n%% command ls\n")
    shown = bare.reply(
        "Looking.\n%%% Bash\n%% command\necho commits $(git rev-list --all --count)\ncat test_shop.py\n"
        "%%% Bash\n%% command capsule version\n"
    )
    assert "commits 1" in shown and "test_count" in shown and "test_total" not in shown
    assert "error of call 2, Bash" in shown and "command not found" in shown and task.statement not in shown
    assert bare.reply("I give up.\n") == "[The session is over.]\n"

    first, tool = installed.start(), "mcp__plugin_capsule_capsule__capsule_read"
    assert tool in first and f'<tool name="{tool}">' not in first and "still connecting" not in first
    assert f'<tool name="{tool}">' in installed.reply(f"%%% ToolSearch\n%% query select:{tool}\n")
    shown = installed.reply("%%% Bash\n%% command\nsed -i 's/\\[1:]//' shop.py && capsule project query total\n")
    assert "return sum(prices)" in shown
    assert installed.reply("Fixed.\n") == "[The session is over.]\n"

    without, with_ = sorted(
        map(json.loads, bench(trial, "report", "first", "--json").splitlines()), key=lambda row: row["solved"]
    )
    facts = ("arm", "solved", "requests", "calls", "used_action")
    assert [without[fact] for fact in facts] == ["without", False, 2, 2, False]
    assert [with_[fact] for fact in facts] == ["with", True, 3, 2, True]
    assert with_["new_input"] < with_["bill"] < with_["input"] / 2
    summary = bench(trial, "report", "first")
    assert "1 of 1 runs" in summary and "+50.0% to +50.0%" in summary
    assert "commits 1" in bench(trial, "transcript", bare.name)


@pytest.mark.host
def test_a_run_ends_at_its_limit_of_requests(need, task):
    need("claude")
    player = Player(task.folder.parents[1])
    run = Run.named(player.trial, player.name)
    for number in range(1, MAX_REQUESTS + 1):
        run.write(f"reply-{number}", {"text": "", "calls": [{"name": "Bash", "input": {"command": f"echo {number}"}}]})
    assert "reached its limit" in player.play("start")
    assert (run.state, run.count("request")) == ("capped", MAX_REQUESTS)


def test_a_solution_must_pass_the_commits_own_tests_new_and_old(task, tmp_path):
    task.check_out(tmp_path)
    (tmp_path / "test_shop.py").write_text("def test_total(): pass\ndef test_count(): pass\n")
    assert task.failing(tmp_path) == ["test_shop::test_total"]
    (tmp_path / "shop.py").write_text("total = sum\n")
    assert task.failing(tmp_path) == ["test_shop::test_count"]
    (tmp_path / "shop.py").write_text("total, count = sum, len\n")
    assert task.failing(tmp_path) == []


def test_typed_values_come_back_as_they_were():
    chance = random.Random(1)
    pieces = ["\n", " ", '"', "\\n", ">>> x", ">> log", "@@ -1 +1 @@", "100%", "12", "{}", "true", "é", "\t"]
    for _ in range(300):
        text, other = ("".join(chance.choices(pieces, k=chance.randrange(6))) for _ in range(2))
        given = {"text": text, "count": chance.randrange(99), "payload": {"a": [other]}, "flag": True, "other": other}
        typed = "".join(
            f"%% {name}\n{value if isinstance(value, str) else json.dumps(value)}\n" for name, value in given.items()
        )
        calls = [{"name": "Do", "input": given}] * 2
        assert parse_reply(f"So.\n%%% Do\n{typed}%%% Do\n{typed}", REQUEST) == {"text": "So.", "calls": calls}


def test_a_deferred_tool_can_be_called_before_it_is_loaded():
    [call] = parse_reply('%%% Later\n%% action read\n\n%% payload {"a": 1}\n', REQUEST)["calls"]
    assert call["input"] == {"action": "read", "payload": {"a": 1}}


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("\n", "empty"),
        ("%%%Do\n", "neither"),
        ("%% text a\n", "before any"),
        ("%%% Do\nls\n", "for each parameter"),
        ("%%% Do\n%% text a\n%% text b\n", "twice"),
        ("%%% Do\n%% count many\n", "integer"),
    ],
)
def test_a_malformed_reply_is_refused_with_its_cause(typed, cause):
    with pytest.raises(TrialError, match=cause):
        parse_reply(typed, REQUEST)


def test_a_player_is_told_when_history_was_rewritten():
    start, call = Block("user", "The task"), Block("assistant", "Bash {}")
    shown = news([start, call, Block("result", "Long")], [start, call, Block("result", "Folded")])
    assert "rewritten" in shown and "Folded" in shown and "The task" not in shown


@pytest.mark.parametrize(
    ("name", "given", "uses"),
    [
        ("Bash", {"command": "cd a && capsule read b; capsule call file '{}'"}, ["shell:read", "shell:file"]),
        ("Bash", {"command": "rg 'capsule read' . | grep capsule find"}, []),
        ("mcp__plugin_capsule_capsule__capsule_read", {"action": "expand"}, ["mcp:expand"]),
        ("Skill", {"skill": "capsule:code"}, ["skill:capsule:code"]),
    ],
)
def test_uses_are_commands_and_not_mentions(name, given, uses):
    assert uses_in({"name": name, "input": given}) == uses


def test_the_interval_resamples_whole_pairs():
    assert change([(10, 8), (100, 80), (50, 40)]) == pytest.approx((-0.2, -0.2, -0.2))
    assert change([(10, 5), (10, 15)]) == pytest.approx((0, -0.5, 0.5))
