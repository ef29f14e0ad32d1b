import os
import subprocess

import pytest

from capsule_core import Engine, PayloadError
from tests.plugins.project.test_privacy import DenyCart


@pytest.fixture
def tests(engine, workspace):
    def call(*targets, caller=None, **payload):
        return engine.call("tests", {"targets": list(targets), **payload}, caller=caller)

    return call


@pytest.fixture
def git(need, workspace):
    def run(*words):
        command = [need("git"), "-c", "user.name=A", "-c", "user.email=a@example.org", *words]
        subprocess.run(command, cwd=workspace, check=True, capture_output=True)

    run("init")
    return run


@pytest.fixture
def committed(shop, git):
    git("add", ".")
    git("commit", "-m", "Open the shop")
    return shop


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_answer_is_files_and_in_them_tests_by_line_and_name(shop, write, tests, confined):
    source = "import shop.money\n\n\nclass TestPrices:\n    def helper(self):\n        shop.money.round_cents(1)\n\n"
    source += "    def test_other(self):\n        pass\n\n    def test_cents(self):\n        self.helper()\n"
    write({"tests/test_money.py": source})
    assert tests("shop/money.py:round_cents", caller=confined).text == (
        "tests/test_money.py\n 11 TestPrices::test_cents\ntests/test_checkout.py\nonly import it: tests/test_coins.py"
    )


def test_a_sure_call_comes_before_one_in_a_branch_and_impact_agrees(write, tests, project):
    rare = "def rare(a):\n    if a:\n        for b in a:\n            core()\n"
    write(
        {
            "lib.py": f"def core():\n    pass\n{rare}def sure(a):\n    core()\n",
            "test_a.py": "import lib\ndef test_it():\n    lib.rare(1)\n",
            "test_b.py": "import lib\ndef test_it():\n    lib.sure(1)\n",
        }
    )
    assert tests("core").data["files"] == project("impact", "core").data["tests"] == ["test_b.py", "test_a.py"]


def test_among_tests_of_one_class_the_one_whose_title_resembles_the_method_is_first(write, tests):
    titles = ["sends a body", "waits for the retry delay", "parses headers"]
    blocks = "".join(f"test('{title}', () => {{\n  new Client()\n}})\n" for title in titles)
    write({"a.js": "export class Client {\n  #retryDelay() {}\n}\n", "a.test.js": f"import './a'\n{blocks}"})
    assert tests("#retryDelay").data["tests"][0] == {"path": "a.test.js", "line": 5, "name": titles[1]}


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"a.go": "package p\nfunc core() {}\n", "a_test.go": "package p\nfunc TestA() { core() }\n"}, "TestA"),
        ({"lib.rs": "fn core() {}\nmod tests {\n    #[test]\n    fn adds() { core() }\n}\n"}, "tests::adds"),
        (
            {"A.java": "class A { void core() {} }", "ATest.java": "class ATest {\n@Test\nvoid b() { a.core(); }\n}"},
            "ATest.b",
        ),
    ],
)
def test_tests_are_named_as_their_runner_takes_them(write, tests, files, name):
    write(files)
    assert [each["name"] for each in tests("core").data["tests"]] == [name]


def test_a_test_that_names_the_target_by_another_road_is_unresolved_and_not_missing(write, tests):
    write({"lib.py": "def brew_tea(): pass\n", "tests/run.sh": "tool brew_tea\n", "tests/test_c.py": "brew, tea = 1\n"})
    write({"tests/test_b.py": "def test_brew_tea():\n    run('tool')\n"})
    assert tests("brew_tea").text.endswith("unresolved: tests/test_b.py tests/run.sh")


def test_a_long_list_is_cut_and_says_how_to_see_the_rest(shop, tests):
    assert "tests/test_money.py\n[1 less likely" in tests("round_cents", max_files=1, max_tests=0).text


def test_without_a_target_the_staged_unstaged_and_new_changes_count(committed, git, write, tests):
    assert tests().text.startswith("No indexed file has changed")
    edit(committed / "shop/money.py", "0.5", "0.4")
    git("add", ".")
    edit(committed / "shop/mail.py", "return address", "return None")
    write({"tests/test_new.py": "def test_new():\n    pass\n"})
    data = tests().data
    assert data["targets"] == ["shop/mail.py:send_newsletter", "shop/money.py:round_cents", "tests/test_new.py"]
    assert set(data["files"]) == {f"tests/test_{name}.py" for name in ("mail", "money", "checkout", "new")}
    assert tests(root="shop").data["targets"] == ["mail.py:send_newsletter", "money.py:round_cents"]


def test_a_touch_or_other_line_endings_are_no_change(committed, write, tests):
    write({"shop/cart.py": (committed / "shop/cart.py").read_bytes().replace(b"\n", b"\r\n")})
    os.utime(committed / "shop/money.py")
    assert tests().data["targets"] == []


def test_a_changed_method_is_the_target_and_a_changed_import_its_file(committed, tests):
    edit(committed / "shop/cart.py", "chosen", "picked")
    assert tests().data["targets"] == ["shop/cart.py:Cart.total"]
    edit(committed / "shop/cart.py", "import round_cents", "import round_cents, coin_1")
    assert tests().data["targets"] == ["shop/cart.py:Cart.total", "shop/cart.py"]


def test_tests_of_what_was_renamed_or_deleted_are_found(committed, tests):
    edit(committed / "shop/money.py", "def round_cents", "def to_cents")
    (committed / "shop/mail.py").unlink()
    assert set(tests().data["files"][:2]) == {"tests/test_money.py", "tests/test_mail.py"}
    assert "tests/test_checkout.py" in tests().data["files"]


def test_before_the_first_commit_everything_is_new(shop, git, tests):
    git("add", "shop")
    assert {"shop/cart.py", "tests/test_mail.py"} < set(tests().data["targets"])


def test_outside_git_the_error_asks_for_a_target(shop, tests):
    with pytest.raises(PayloadError, match=r"not in a git repository.*Name what changed"):
        tests()


@pytest.mark.skipif(os.name != "posix", reason="The programs are shell commands.")
def test_git_runs_none_of_the_repositorys_programs_and_writes_nothing(committed, git, tests, tmp_path):
    mark = tmp_path / "ran"
    (committed / ".gitattributes").write_text("cart.py filter=a=b.c diff=d\nmoney.py filter=e\n")
    for key in ("filter.a=b.c.clean", "filter.e.process", "diff.d.textconv", "diff.external", "core.fsmonitor"):
        git("config", key, f"touch {mark}; cat")
    git("config", "filter.e.required", "true")
    edit(committed / "shop/cart.py", "chosen", "picked")
    # Git hashes, through the filters, every file that is no older than its index.
    os.utime(committed / ".git/index", (1, 1))
    before = (committed / ".git/index").read_bytes()
    assert "shop/cart.py:Cart.total" in tests().data["targets"]
    assert not mark.exists() and (committed / ".git/index").read_bytes() == before


def test_a_denied_file_is_named_neither_as_changed_nor_as_a_test(committed, private_world, confined):
    edit(committed / "shop/money.py", "0.5", "0.4")
    edit(committed / "shop/cart.py", "chosen", "picked")
    engine = Engine(private_world / "state", plugins=[DenyCart()])
    engine.call("project", "scan")
    result = engine.call("tests", {}, caller=confined)
    assert "round_cents" in result.text
    assert not any(name in f"{result.text}{result.data}" for name in ("cart.py", "test_money.py"))


def test_a_name_that_is_no_symbol_stands_for_the_code_that_spells_it(shop, write, tests):
    write({"tests/cli.sh": "shop --dry-run\n"})
    assert tests("prices").data["files"] == ["tests/test_checkout.py"]
    assert tests("--dry-run").data["unresolved"] == ["tests/cli.sh"]
    with pytest.raises(PayloadError, match="Close to it: round_cents"):
        tests("round_sents")
