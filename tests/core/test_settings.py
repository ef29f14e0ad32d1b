import pytest

from capsule_core import Engine
from capsule_core.plugin import CacheSettings, OutputSettings, SettingsError


def test_the_defaults(core):
    cache, output = core.settings(CacheSettings), core.settings(OutputSettings)
    assert (cache.max_bytes, cache.max_entries, cache.ttl_days, cache.min_recent) == (512 << 20, 10_000, 180, 256)
    assert (cache.gc, output.hard_cap, output.hard_cap_chars) == (True, True, 512_000)


def test_a_variable_overrides_the_file_which_a_running_engine_follows(make_engine):
    engine = make_engine(CAPSULE_CACHE_MAX_BYTES=" 7 ")
    assert engine.settings(CacheSettings).max_entries == 10_000
    engine.state.write("settings.toml", "\ufeff[Cache]\r\nMAX_BYTES = 1\r\nmax_entries = 2\r\n".encode())
    assert engine.settings(CacheSettings) == CacheSettings(max_bytes=7, max_entries=2)


@pytest.mark.parametrize(
    ("text", "variables", "message"),
    [
        ("[cache\n", {}, "settings.toml.*line 1"),
        ("[cache]\ngc = 'no'", {}, r"\[cache\]: gc: expected true\|false"),
        ("[cache]\nmax_entrys = 1", {}, "did you mean max_entries"),
        ("", {"CAPSULE_CACHE_MAX_BYTES": "1 GB"}, "CAPSULE_CACHE_MAX_BYTES is '1 GB'.*plain number"),
    ],
)
def test_a_bad_setting_is_named(make_engine, text, variables, message):
    engine = make_engine(**variables)
    engine.state.write("settings.toml", text.encode())
    with pytest.raises(SettingsError, match=message):
        engine.settings(CacheSettings)
    assert engine.call("doctor").exit_code == 1


def test_doctor_sees_a_table_that_nothing_reads(core):
    core.state.write("settings.toml", b"lossless = true")
    assert "has lossless, which nothing reads" in core.call("doctor").text


def test_the_state_folder(private_world, monkeypatch):
    assert Engine(installed_plugins=False).state.path == private_world / "state"
    monkeypatch.setenv("CAPSULE_STATE", "relative")
    with pytest.raises(SettingsError, match="absolute path"):
        Engine()
    monkeypatch.delenv("CAPSULE_STATE")
    assert Engine(installed_plugins=False).state.path.is_relative_to(private_world / "home")
