import hashlib
import json

import pytest

from capsule_core import Engine, PayloadError, hookimpl
from capsule_plugins.project.index.sources import secret_lines


def everything(result, engine):
    return (
        result.text + json.dumps(result.data) + (engine.expand(result.capsule_id).decode() if result.capsule_id else "")
    )


def test_never_store_files_appear_for_no_caller(shop, write, project, engine):
    key = "-----BEGIN RSA " + "PRIVATE KEY-----"
    write({".env": "CART_TOKEN=hunter2\n", "deploy.py": f'def cart_token():\n    return "{key} hunter2"\n'})
    seen = everything(project("query", "cart token hunter2"), engine)
    assert not any(word in seen for word in ("hunter2", ".env", "deploy.py"))
    assert project("scan").data["skipped"] == {"secret": 2}


def test_a_file_put_on_the_never_store_list_leaves_the_index(shop, project, monkeypatch):
    assert "shop/mail.py" in project("query", "newsletter").data["files"]
    monkeypatch.setenv("CAPSULE_OUTPUT_NEVER_STORE_FILES", "mail.py")
    assert "shop/mail.py" not in project("query", "newsletter").data["files"]


class DenyCart:
    @hookimpl
    def capsule_read_denied(self, path):
        return "a rule" if path.name in ("cart.py", "test_money.py") else None


@pytest.mark.parametrize("indexed_before", [False, True])
def test_denied_files_never_appear_to_a_confined_caller(shop, private_world, confined, indexed_before):
    engine = Engine(private_world / "state", plugins=[DenyCart()])
    if indexed_before:
        engine.call("project", "scan")
    calls = [("query", "cart total prices"), ("query", "round_cents"), ("refactor", "round_cents"), ("impact", "shop")]
    for operation, query in calls:
        seen = everything(engine.call("project", {"operation": operation, "query": query}, caller=confined), engine)
        assert not any(word in seen for word in ("cart.py", "test_money.py", "self.prices"))
    for target in ("Cart.total", "Cart.totals"):
        with pytest.raises(PayloadError, match="Find its name"):
            engine.call("project", {"operation": "impact", "target": target}, caller=confined)
    assert "self.prices" in engine.call("project", {"query": "cart total prices"}).text


def test_a_confined_caller_stays_in_the_workspace(shop, project, confined, tmp_path):
    (tmp_path / "outside.txt").write_text("faraway\n")
    (shop / "link.txt").symlink_to(tmp_path / "outside.txt")
    assert project("query", "faraway", caller=confined).data["files"] == []
    with pytest.raises(PayloadError, match="outside the workspace"):
        project("scan", root="..", caller=confined)


def test_a_state_folder_inside_the_root_is_not_indexed(shop):
    engine = Engine(shop / "state")
    engine.state.write("notes.txt", b"private")
    assert engine.call("project", "scan").data["indexed"] == 10


@pytest.mark.parametrize("operation, query", [("query", "quokka"), ("query", "Zoo"), ("refactor", "Zoo")])
def test_one_credential_hides_its_function_and_not_its_file(engine, workspace, operation, query):
    token = "ghp_" + hashlib.sha256(b"made up").hexdigest()[:36]
    assert engine.never_stores(content=token.encode())
    methods = (
        f'    def feed_quokka(self):\n        return 1\n\n    def log_in_quokka(self):\n        return "{token}"\n'
    )
    (workspace / "zoo.py").write_text(f"class Zoo:\n{methods}")
    result = engine.call("project", {"operation": operation, "query": query})
    assert "zoo.py" in result.text and token not in result.text and result.data["skipped"] == {}
    assert query != "quokka" or "def feed_quokka" in result.text
    assert not any(token.encode() in engine.expand(each) for each in engine.store.sizes())
    assert not (engine.state.path / "errors.log").exists()


def test_the_lines_of_credentials_are_found_anywhere_in_a_long_file(engine, workspace):
    wanted, credential = {0, 31, 32, 70, 99}, b"key = 'ghp_" + b"a1B2c3D4e5" * 4 + b"'"
    text = b"\n".join(credential if at in wanted else b"x = 1" for at in range(100))
    assert secret_lines(workspace / "a.py", text, engine) == wanted
