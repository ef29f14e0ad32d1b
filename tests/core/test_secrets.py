"""What is never stored, by command, by file name and by content. Every credential here is made up."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Engine, MemoryStore
from capsule_core.plugin import StoreError
from tests.core.samples import PAD, OmitSteps

VALUE = "q7Zr2Lm9Xv4Kp8Tn3Wb6"
CREDENTIALS = [
    f"DB_PASSWORD={VALUE}",
    "POSTGRES_PASSWORD=hunter2222",
    f"  password: {VALUE}",
    f'{{"client_secret": "{VALUE}"}}',
    json.dumps(json.dumps({"apiKey": VALUE})),
    f"aws_secret_access_key = {VALUE}/{VALUE}",
    f"//registry.test/:_authToken={VALUE}",
    f"> Authorization: Bearer {VALUE}",
    f"postgres://app:{VALUE}@db.test/shop",
    "id AKIA" + "Q7ZR2LM9XV4KP8TN",
    f"ghp_{VALUE}{VALUE[:16]}",
    f"key: sk-ant-{VALUE}{VALUE}",
    f"eyJ{VALUE}.eyJ{VALUE}.{VALUE}",
    f"\x1b[1mTOKEN\x1b[0m={VALUE}",
    '{"data": {"a": "Yg=="}, "kind": "Secret", "metadata": {}}',
    '{"sensitive": true, "type": "string", "value": "open sesame"}',
    "./prod.env:3:A=b",
    "./.env:3:# A = b",
    "./.ENV.local-3-A=b",
    "C:\\Users\\me\\.npmrc:a=b",
    "HEAD:config/secrets.yml:4:  a: b",
    "my app/.pgpass:1:db:5432:shop:app:word",
    "app/.env\n3:A=b",
    "--- a/.env\n+++ /dev/null\n@@ -1 +0,0 @@",
]


@pytest.mark.parametrize("text", CREDENTIALS)
def test_output_with_a_credential_passes_unstored(make_engine, text):
    engine = make_engine(OmitSteps())
    for output in (f"{text}\n{PAD}", f"{PAD}{text}\n".replace("\n", "\r\n")):
        assert engine.reduce(output, command="job").text == output
    assert engine.store.usage().entries == 0


@pytest.mark.parametrize(
    "text",
    [
        "token = get_token2(request)",
        "self.password = password1",
        "    token: Uint8Array",
        "token = sha256_hash",
        'password = os.environ["DB_PASSWORD"]',
        "DB_PASSWORD=${DB_PASSWORD}",
        "API_KEY=your-key-goes-here-123",
        'tokenizer = "gpt2-large"',
        f'"nextPageToken": "{VALUE}"',
        "secretName: tls-cert-2024-01",
        "secret = readClientSecretFromTheFile",
        "postgres://user:password@localhost/db",
        "AKIAIOSFODNN7EXAMPLE",
        f"task-{VALUE}{VALUE}",
        "Authorization: Bearer $TOKEN",
        "src/app.js:3:const port = process.env.PORT",
        ".env.example:1:A=b",
        "cat: .env: No such file or directory",
        ".gitignore:3:.env",
    ],
)
def test_source_that_only_speaks_of_secrets_is_shortened(make_engine, text):
    assert make_engine(OmitSteps()).reduce(f"{text}\n{PAD}", command="job").shortened


@pytest.mark.parametrize(
    "command",
    [
        "ssh -p 22 -i key prod env",
        "ssh prod 'cd app && cat .env'",
        "ssh prod \"docker exec app sh -c 'printenv | sort'\"",
        "docker compose run --rm app env",
        "kubectl exec web -- cat /run/app/.env",
        "kubectl -n prod get secret/db -o yaml",
        'powershell -NoProfile -Command "Get-Content .env"',
        "pwsh -c 'gci Env:\\'",
        "[Environment]::GetEnvironmentVariables()",
        "CMD.EXE /C SET",
        'cmd /c "type .\\.ENV."',
        "security find-generic-password -s mail -w",
        "aws --profile p ssm get-parameters-by-path --path /prod",
        "terraform output -json",
        "echo $GITHUB_TOKEN",
        "cat Config/Secrets.YML",
        "cat ~/.AWS/Credentials",
    ],
)
def test_commands_that_print_secrets_are_known_through_other_programs(core, command):
    assert core.never_stores(command=command)


@pytest.mark.parametrize(
    "command",
    ["ssh prod make test", "docker run --env-file .env app", "kubectl get pods", "cmd /c dir", "cat secrets.py"],
)
def test_their_other_commands_are_not(core, command):
    assert not core.never_stores(command=command)


def test_a_users_own_globs_hold_for_search_hits(make_engine):
    engine = make_engine(CAPSULE_OUTPUT_NEVER_STORE_FILES="deploy/prod/*")
    assert engine.never_stores(content=b"./deploy/prod/a.yml:3:x\n")
    assert not engine.never_stores(content=b"./deploy/test/a.yml:3:x\n")


def test_a_credential_is_found_across_chunks_in_the_middle_of_a_giant_line(core):
    output = b"x" * (3 * 2**20 - 12) + f" DB_PASSWORD={VALUE} ".encode() + b"y" * 2**21
    assert not core.reduce(io.BytesIO(output), command="job").shortened
    assert core.reduce(output.replace(b"PASSWORD", b"USERNAME"), command="job").shortened


def test_the_store_itself_refuses_a_credential_from_any_plugin(core):
    with pytest.raises(StoreError, match="holds a credential"):
        core.store.put(f"API_TOKEN={VALUE}".encode("utf-16"))
    assert core.store.usage().entries == 0


@given(st.sampled_from(CREDENTIALS), st.text(), st.text())
def test_no_lines_around_a_credential_hide_it(text, before, after):
    engine = Engine(store=MemoryStore(), installed_plugins=False)
    assert engine.never_stores(content=f"{before}\n\n{text}\n{after}".encode())


@pytest.mark.parametrize(
    ("output", "text"),
    [({"a": 1}, '{"a": 1}'), (None, "null"), (bytearray(b"a"), "a"), (io.StringIO("a"), "a"), ({(): 1}, "{(): 1}")],
)
def test_a_result_that_is_no_text_never_raises(core, output, text):
    assert core.reduce(output).text == text


@pytest.mark.parametrize(
    ("action", "payload"),
    [
        ("run", {"command": "cat notes.txt"}),
        ("batch", {"commands": [{"command": "cat notes.txt"}]}),
        ("pipe", {"content": f"{PAD}DB_PASSWORD={VALUE}\n"}),
        ("file", {"path": "notes.txt"}),
    ],
)
def test_no_action_stores_a_credential_that_it_shows(engine, workspace, action, payload):
    (workspace / "notes.txt").write_text(f"DB_PASSWORD={VALUE}\n{PAD}")
    assert VALUE in engine.call(action, payload).text
    assert not any(VALUE.encode() in engine.expand(capsule_id) for capsule_id in engine.store.sizes())


@pytest.mark.parametrize("secret", [b"", b"ghp_" + b"aB3dE6gH9jK2" * 3, b'DB_PASSWORD="k3J9x7Qw2mZp"'], ids=len)
def test_a_credential_is_found_in_a_large_output_that_is_not_text(engine, secret):
    padding = b"\xff\xfe a line that is not UTF-8\n" * 20_000
    assert engine.never_stores(content=padding + secret + b"\n" + padding) == bool(secret)
