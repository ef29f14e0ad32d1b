import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Capture
from capsule_core.plugin import parse_command, redact


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("cd x && A=1 uv run --with b python3.12 -X dev -m pytest -q 2>&1 | tail -5", ["cd", "pytest", "tail"]),
        ("timeout 9 npx --yes jest; .venv/bin/Ruff.exe check", ["jest", "ruff"]),
        ("bash -lc 'make | tee \"a; b\"'", ["make", "tee"]),
        ("cat > f <<'EOF'\nenv\nEOF\npython f # env", ["cat", "python"]),
        pytest.param("cat <<'" + "E" * 200_000, ["cat"], id="a delimiter that never ends"),
        ("for f in a b; do wc $(ls); done", ["wc", "ls"]),
    ],
)
def test_programs_are_seen_through_wrappers_and_chains(command, programs):
    assert [invocation.program for invocation in parse_command(command)] == programs


@pytest.mark.parametrize(
    ("command", "kinds"),
    [
        ("nl -ba a.py | sed -n '1,9p'", {"read"}),
        ("pytest | grep FAIL", {"other"}),
        ("find . | sed -n 1,9p", {"list"}),
        ("find . | xargs grep x", {"search"}),
        ("git -C repo diff && pytest", {"diff", "other"}),
        ("cat > a.py <<EOF\nx\nEOF\npython a.py", {"other"}),
        ("echo ---; rg x 2>/dev/null", {"search"}),
    ],
)
def test_what_a_command_asks_for(command, kinds):
    assert Capture(command=command).kinds == kinds


def test_a_script_piped_to_its_interpreter_is_no_read():
    assert Capture(command="cat <<E | sh -e\njob\nE").kinds == {"other"}
    assert Capture(command="cat a.py | python highlight.py").kinds == {"read"}


@given(st.lists(st.text("a '\"\\;|&$#<>(\t", max_size=8), max_size=5))
def test_quoted_arguments_come_back_as_they_were(args):
    assert [(each.program, each.args) for each in parse_command(shlex.join(["job", *args]))] == [("job", tuple(args))]


@given(st.lists(st.sampled_from([*"'\"\\;|&$#<>(`\n ", "<<", "env", "sh -c", "python -m", "A=1", "uv run"])))
def test_any_text_is_parsed_without_an_error(parts):
    assert all(isinstance(each.program, str) for each in parse_command("".join(parts)))


@pytest.mark.parametrize(
    "text",
    [
        "DB_PASSWORD=FAKE1234",
        '{"api_key": "FAKE1234 x"}',
        "job --token FAKE1234",
        "DB_PASS=FAKE1234",
        "STRIPE_KEY: FAKE1234",
        'password="FAKE1234 and no closing quote',
        "curl -u me:FAKE1234 host",
        "aws configure set aws_secret_access_key FAKE1234/FAKE/1234FAKE",
        "Authorization: Basic FAKE1234",
        "https://me:FAKE1234@example.org",
        "ghp_FAKE1234FAKE1234FAKE",
        "-----BEGIN PRIVATE KEY-----\nFAKE1234",
    ],
)
def test_secrets_are_masked(text):
    assert "FAKE1234" not in redact(text)


def test_ordinary_text_is_not():
    text = "if token == other: see task-force-planning-document and the password rules"
    assert redact(text) == text
