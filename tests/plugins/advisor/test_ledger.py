import os
import re
import time

import pytest

from capsule_core import UnknownCapsuleError
from capsule_core.events import PlanItem, ToolCall
from capsule_core.plugin import CacheSettings
from capsule_plugins.advisor.calls import changed_by
from tests.plugins.advisor.scripted_conversation import OTHER_TASK, edit, lines, own, read, shell
from tests.plugins.hosts.log_rows import append, message_row

FAILING = "".join(f"tests/test_a.py::test_{n} PASSED [ 50%]\n" for n in range(99)) + "1 failed, 99 passed in 1.00s\n"

BLOCK = "<<<<<<< SEARCH\nx\n=======\ny\n>>>>>>> REPLACE\n"


def plan(*items):
    return ToolCall(kind="plan", plan=items)


def sections(text):
    return dict(line.split(": ", 1) for line in text.splitlines() if ": " in line and not line.startswith("Capsule"))


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_a_compaction_restores_each_kind_of_state_and_the_contract(chat, tmp_path, host):
    chat = chat.but(host=host, log=append(tmp_path / "log.jsonl", message_row(host, "I decided to do an older task.")))
    line = chat.prompt()
    chat.do(plan(PlanItem("Find the cause", done=True), PlanItem("Patch the parser")))
    chat.do(own("remember", {"content": "Keep the old cookie name."}))
    chat.do(edit(str(chat.cwd / "src/auth.py")))
    chat.do(edit("rejected.py"), exit_code=1)
    view = chat.view(shell("pytest -v tests/test_a.py"), FAILING, 1)
    append(chat.log, message_row(host, "The expiry is off by one second. I'll use UTC rather than local time."))
    text = chat.compact()
    assert text.startswith(line)
    assert sections(text) == {
        "Changed": "src/auth.py",
        "Tests": "1 failed, 99 passed, exit 1 (pytest tests/test_a.py)",
        "Open": "Patch the parser",
        "Decided": "Keep the old cookie name; I'll use UTC rather than local time",
        "Originals (capsule expand ID)": f"{view.capsule_id} pytest tests/test_a.py",
        "Progress": "The expiry is off by one second; Find the cause",
    }
    assert chat.compact() == text


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("sed -i -e 's/a/b/' -e 's/c/d/' a.py b.py", "a.py b.py"),
        ("cd src && sed -i '' 's/a/b/' a.py", "src/a.py"),
        ("cat <<'E' > a.py\nif x > y: pass\nE\npython a.py >/dev/null 2>err.txt", "a.py"),
        ("echo 'a > b' | tee -a a.txt && cp a.txt b.txt && git mv c.txt d.txt", "a.txt b.txt c.txt d.txt"),
        ("git apply <<E\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-x\n+y\nE", "a.py"),
        ("python - <<E\npath = 'a.py'\ntext = open('b.py').read()\nopen(path, 'w').write(text)\nE", "a.py"),
        ("node -e \"fs.writeFileSync('a.js', '')\"", "a.js"),
        (f"cd src && capsule edit <<'E'\na.py\n{BLOCK}\n{BLOCK}\n\nb.py\n{BLOCK}E", "src/a.py src/b.py"),
        (f"capsule edit --preview <<'E'\na.py\n{BLOCK}E", ""),
        (f"capsule edit --check ./test a.py <<'E'\n{BLOCK}\nE", "a.py"),
        ("Set-Content a.txt -Value x", "a.txt"),
        ('pytest > run.log; echo x > "$OUT"', ""),
    ],
)
def test_files_changed_from_the_shell_are_known(tmp_path, command, files):
    assert set(changed_by(shell(command), tmp_path)) == {str(tmp_path / name) for name in files.split()}


def test_a_cd_that_the_host_has_followed_is_not_followed_twice(tmp_path):
    assert changed_by(shell("cd src/ && touch a.py"), tmp_path / "src") == [str(tmp_path / "src/a.py")]


def test_a_plan_may_name_the_prompt_s_files_but_not_quote_it(chat):
    chat.prompt("The totals in shop/cart/v2/line/items.py are rounded twice before tax is added")
    chat.do(plan(PlanItem("Patch shop/cart/v2/line/items.py"), PlanItem("Why rounded twice before tax is added?")))
    assert sections(chat.compact())["Open"] == "Patch shop/cart/v2/line/items.py; Why …?"


def test_files_changed_by_a_script_a_subagent_or_capsule_itself_are_held(chat):
    (chat.cwd / "old.py").touch()
    os.utime(chat.cwd / "old.py", (time.time() - 60,) * 2)
    chat.prompt()
    chat.do(own("file", {"operation": "edit", "files": [{"path": "a.py"}]}))
    chat.subagent().do(edit("b.py"))
    (chat.cwd / "formatted.py").touch()
    os.utime(chat.cwd / "formatted.py", (time.time() + 1,) * 2)
    assert sections(chat.compact())["Changed"] == "b.py; a.py; formatted.py"


def test_an_edit_and_its_check_in_one_call_are_both_held(chat):
    chat.do(own("edit", f"a.py\n{BLOCK}"))
    chat.do(own("rename", {"old": "x", "new": "y", "preview": True}))
    chat.view(shell(f"capsule edit --check 'pytest tests/test_a.py' <<'E'\nb.py\n{BLOCK}E"), FAILING, 1)
    held = sections(chat.compact())
    assert held["Changed"] == "b.py; a.py"
    assert held["Tests"] == "1 failed, 99 passed, exit 1 (pytest tests/test_a.py)"


def test_the_last_outcome_survives_a_reference_a_broken_run_and_says_if_it_is_stale(chat):
    chat.view(shell("pytest"), FAILING.replace("1 failed", "5 failed"), 1)
    chat.view(shell("pytest"), FAILING, 1)
    chat.do(shell("cat old.txt"), "7 passed in 1.00s")
    chat.do(shell("pytest --wrong"), "usage: pytest", 4)
    chat.do(edit("a.py"))
    assert sections(chat.compact())["Tests"] == (
        "no verdict, exit 4 (pytest), with edits since; 1 failed, 99 passed, exit 1 (pytest)"
    )


def test_plan_items_are_updated_one_by_one_or_replaced_whole(chat):
    for item in (PlanItem("One", key="1"), PlanItem("Two", key="2"), PlanItem("", done=True, key="1")):
        chat.do(plan(item))
    assert sections(chat.compact()) == {"Open": "Two", "Progress": "One"}
    chat.do(plan(PlanItem("Three")))
    assert sections(chat.compact()) == {"Open": "Three"}


def test_a_large_ledger_is_bounded_and_the_rest_expands(chat):
    names = [f"src/package/module_{n}.py" for n in range(150)]
    for name in names:
        chat.do(edit(name))
    chat.do(shell("pytest"), FAILING, 1)
    chat.do(plan(*(PlanItem(f"Step {n} " + "long " * 99) for n in range(50))))
    text = chat.compact()
    assert len(text) <= 1_200
    assert "1 failed" in text
    assert names[-1] in text
    whole = chat.engine.expand(re.search(r"cap_\w+$", text)[0]).decode()
    assert sections(whole)["Changed"].split("; ") == names[::-1]


def test_the_ids_are_safe_from_the_collector_and_a_purged_one_is_left_out(chat):
    kept, purged = (chat.view(shell("pytest -v"), f"{FAILING}\n" * n, 1).capsule_id for n in (1, 2))
    loose = chat.engine.store.put(b"not in any ledger")
    chat.engine.store.collect(CacheSettings(max_entries=0, max_bytes=0, min_recent=0))
    chat.engine.store.delete(purged)
    assert re.findall(r"cap_\w+", chat.compact()) == [kept]
    assert chat.engine.expand(kept) == f"{FAILING}\n".encode()
    with pytest.raises(UnknownCapsuleError):
        chat.engine.expand(loose)


def test_the_first_mutation_after_a_compaction_gets_one_probe_which_success_clears(chat):
    chat.do(edit("a.py"))
    chat.compact()
    assert chat.do(read("a.py")) == ""
    assert "since the compaction" in chat.do(edit("a.py"), exit_code=1)
    assert chat.report().data["controls"]["probes cleared"] == 0
    assert chat.do(edit("a.py")) == chat.do(edit("b.py")) == ""
    assert chat.report().data["controls"]["probes cleared"] == 1


def test_a_new_task_starts_a_fresh_epoch(chat):
    chat.prompt()
    chat.do(edit("old.py"))
    chat.prompt("continue")
    assert (sections(chat.compact()), chat.status()["epoch"]) == ({"Changed": "old.py"}, 1)
    chat.prompt(OTHER_TASK)
    assert "compaction" not in chat.do(edit("new.py"))
    assert (sections(chat.compact()), chat.status()["epoch"]) == ({"Changed": "new.py"}, 2)


def test_after_a_compaction_a_file_can_be_read_again_in_full(tight):
    tight.view(shell("cat a.py"), lines("source"))
    tight.spend()
    tight.compact()
    assert tight.view(shell("cat a.py"), lines("source")).text == lines("source")


@pytest.mark.parametrize("reason", ["off", "expired", "elsewhere"])
def test_no_ledger_comes_when_it_is_off_expired_or_for_another_workspace(chat, monkeypatch, wait, tmp_path, reason):
    chat.do(edit("a.py"))
    if reason == "off":
        monkeypatch.setenv("CAPSULE_ADVISOR_LEDGER", "0")
    wait(7 * 3_600 if reason == "expired" else 0)
    assert chat.but(cwd=tmp_path / "other" if reason == "elsewhere" else chat.cwd).compact() == ""
