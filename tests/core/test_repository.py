"""A repository's settings and filters, and the trust that they need."""

import hashlib
import json
import subprocess
import sys
from typing import ClassVar

import attrs
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capsule_core import Caller, PayloadError, hookimpl, option
from capsule_core._internal import trust
from capsule_core.plugin import OutputSettings, SettingsError
from tests.core.samples import PAD, OmitSteps

SETTINGS, FILTERS = ".capsule-settings.toml", ".capsule-filters.json"
QUIET = json.dumps({"filters": [{"name": "quiet", "match": "^job", "exclude": ["^step"]}]})
MIXED = '[output]\npassthrough_chars = 7\nnever_store_files = ["*.csv"]\n'


def git(folder, *args):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *args], cwd=folder, check=True)


def agree(engine, folder):
    return engine.call("trust", caller=Caller(cwd=folder, confirm=lambda _: True))


def is_filtered(engine, folder):
    return engine.reduce(PAD, command="job", cwd=folder).text.startswith(("[filter quiet", "[lines 1-400 omitted: f"))


@pytest.fixture
def repository(workspace, monkeypatch):
    git(workspace, "init", "-q")
    (workspace / "src/deep").mkdir(parents=True)
    monkeypatch.chdir(workspace / "src/deep")
    (workspace / SETTINGS).write_text(MIXED)
    (workspace / FILTERS).write_text(QUIET)
    return workspace


def test_only_harmless_settings_apply_before_trust_and_after_a_change(core, repository):
    def values():
        return core.settings(OutputSettings).passthrough_chars, core.settings(OutputSettings).never_store_files

    assert values() == (240, ("*.csv",)) and not is_filtered(core, repository / "src")
    agree(core, repository / "src")
    assert values() == (7, ("*.csv",)) and is_filtered(core, repository / "src")
    (repository / SETTINGS).write_text(MIXED.replace("7", "8"))
    assert values() == (240, ("*.csv",))
    core.call("trust", "revoke")
    (repository / SETTINGS).write_text(MIXED)
    assert values() == (240, ("*.csv",)) and not is_filtered(core, repository)


def test_a_worktree_has_the_trust_and_its_own_files(make_engine, repository, tmp_path):
    engine, other = make_engine(OmitSteps()), tmp_path / "other"
    agree(engine, repository)
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Start")
    git(repository, "-c", "core.autocrlf=true", "worktree", "add", "-q", other)
    assert is_filtered(engine, other)
    (other / SETTINGS).write_text('[output]\nexclude_commands = ["^make"]')
    assert not engine.reduce(PAD, command="make", cwd=other).shortened
    assert engine.reduce(PAD, command="make", cwd=repository).shortened


def test_files_above_the_repository_do_not_count(core, repository):
    for name in (SETTINGS, FILTERS):
        (repository / name).rename(repository.parent / name)
    agree(core, repository.parent)
    assert is_filtered(core, repository.parent) and not is_filtered(core, repository)
    assert core.settings(OutputSettings) == OutputSettings()


def test_a_repository_adds_to_lists_and_yields_to_variables(make_engine, repository):
    engine = make_engine(CAPSULE_OUTPUT_PASSTHROUGH_CHARS="9")
    agree(engine, repository)
    engine.state.write("settings.toml", b'[output]\nnever_store_files = ["*.db"]')
    assert engine.never_stores(path="a.db") and engine.never_stores(path="a.csv")
    assert engine.settings(OutputSettings).passthrough_chars == 9


@attrs.frozen(kw_only=True)
class Doors:
    section: ClassVar[str] = "doors"
    plain: int = option("Declared as nothing.", default=-1)
    some: int = option("Harmless at two values.", default=-1, harmless=[0, 2])
    own: int = option("Personal.", default=-1, personal=True)

    @staticmethod
    @hookimpl
    def capsule_settings():
        return [Doors]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(value=st.integers(0, 3), bom=st.booleans(), crlf=st.booleans(), upper=st.booleans(), trusted=st.booleans())
def test_a_setting_needs_trust_unless_it_is_declared_harmless(
    make_engine, repository, value, bom, crlf, upper, trusted
):
    engine, text = make_engine(Doors), f"[doors]\nplain = {value}\nsome = {value}\nown = {value}\n"
    text = (text.upper() if upper else text).replace("\n", "\r\n" if crlf else "\n")
    (repository / SETTINGS).write_bytes(text.encode("utf-8-sig" if bom else "utf-8"))
    agree(engine, repository) if trusted else engine.call("trust", "revoke")
    expected = Doors(plain=value if trusted else -1, some=value if trusted or value in (0, 2) else -1)
    assert engine.settings(Doors) == expected


def test_what_version_1_trusted_stays_trusted_until_it_is_revoked(core, repository):
    path = repository / FILTERS
    digest = hashlib.sha256(bytes(path) + b"\0" + path.read_bytes()).hexdigest()
    core.state.write("trusted.json", json.dumps({"version": 1, "projects": {str(path): digest}}).encode())
    assert is_filtered(core, repository / "src")
    trust.grant([trust.File(repository / SETTINGS, b"")], core.state)
    assert is_filtered(core, repository)
    path.unlink()
    core.call("filters", "untrust")
    path.write_text(QUIET)
    assert not is_filtered(core, repository)


def test_an_agent_cannot_grant_trust_even_with_a_terminal(core, repository):
    with pytest.raises(PayloadError, match="Only a person"):
        agree(core.within(repository), repository)


def test_a_list_grants_trust_only_where_the_agent_cannot_write_it(core, repository, tmp_path, monkeypatch, need):
    listed = tmp_path / "trusted"
    listed.write_text(core.call("trust", "digests").text)
    listed.chmod(0o444)
    monkeypatch.setattr(trust, "MANAGED", listed)
    assert core.settings(OutputSettings).passthrough_chars == 240 and not is_filtered(core, repository)
    assert "is ignored" in core.call("doctor").text

    unshare = [need("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace can be made")
    script = f"""
import pathlib, capsule_core, capsule_core.plugin, capsule_core._internal.trust as trust
trust.MANAGED = pathlib.Path({str(listed)!r})
engine = capsule_core.Engine(installed_plugins=False)
print(engine.settings(capsule_core.plugin.OutputSettings).passthrough_chars, engine.call("filters").text)
"""
    mounted = ["sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', listed, sys.executable, "-c", script]
    assert subprocess.check_output([*unshare, *mounted], text=True).startswith("7 quiet (project):")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[output", "Save it as TOML"),
        ("lossless = true", "outside a table"),
        ('[output]\nhard_cap_chars = "many"', "hard_cap_chars"),
        ("version = 2", "Upgrade"),
        pytest.param("#" * 300_000, "256 KiB", id="large"),
    ],
)
def test_a_mistake_lets_output_through_and_ids_still_expand(make_engine, repository, text, message):
    engine = make_engine(OmitSteps())
    capsule_id = engine.reduce(PAD, command="make").capsule_id
    (repository / SETTINGS).write_text(text)
    assert not engine.reduce(PAD, command="make").shortened
    assert "step 1 ok" in engine.call("expand", capsule_id).text
    assert message in engine.call("doctor").text
    with pytest.raises(SettingsError, match=message):
        agree(engine, repository)


def test_a_link_does_not_show_another_files_keys(core, repository, tmp_path):
    (tmp_path / "private.toml").write_text("[accounts]\nhunter2 = 1")
    (repository / SETTINGS).unlink()
    (repository / SETTINGS).symlink_to(tmp_path / "private.toml")
    report = core.call("doctor").text
    assert "is a link" in report and "hunter2" not in report


def test_config_and_doctor_say_where_values_come_from(capsule, core, repository):
    (repository / SETTINGS).write_text(f'{MIXED}exclude_commands = ["^a"]\nlosless = true\n[cache]\ngc = false')
    lines = {line.split()[0]: line for line in capsule("config").stdout.splitlines()}
    assert lines["output.never_store_files"].endswith("# repository") and lines["cache.gc"].endswith("# default")
    assert lines["output.passthrough_chars"].endswith("# default; the repository's 7 waits for `capsule trust`")
    report = core.call("doctor").text
    assert "waiting for `capsule trust`: output.passthrough_chars" in report
    assert "cannot set cache.gc" in report and "nothing reads output.losless" in report
    capsule("exclude", "command", "^b")
    assert '["^b"]' in (core.state.path / "settings.toml").read_text()
