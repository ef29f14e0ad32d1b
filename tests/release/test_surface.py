"""What the user docs of 1.0.0 show keeps working."""

import importlib
import inspect

import pytest

from capsule_core import Engine

NAMES = {
    "capsule_core": "Action Caller CapsuleError Capture Effect Engine MemoryStore PayloadError Profile Reader Result "
    "Selection hookimpl option recovery_id",
    "capsule_core.events": "AfterTool BeforeCompaction BeforeTool Prompt Reply Start Stop ToolCall",
    "capsule_core.testing": "StoreContract capture_of isolated_engine",
}
HOOKS = (
    "actions budget checks commands count_tokens event filter gate maintain profiles purge receipt search settings "
    "store test_outcome view_limit"
)
PARAMETERS = {
    Engine: "state_dir store plugins installed_plugins environ",
    Engine.reduce: "output command exit_code reader record",
    Engine.call: "action payload caller",
    Engine.expand: "capsule_id",
    Engine.forget: "reader",
    Engine.notify: "event",
    Engine.record: "view",
}


@pytest.mark.parametrize("module", NAMES)
def test_documented_names_can_be_imported(module):
    assert [name for name in NAMES[module].split() if not hasattr(importlib.import_module(module), name)] == []


def test_documented_hooks_exist(engine):
    assert [name for name in HOOKS.split() if not hasattr(engine.plugins.hook, f"capsule_{name}")] == []


@pytest.mark.parametrize("function", PARAMETERS, ids=lambda function: function.__qualname__)
def test_documented_parameters_are_taken(function):
    assert set(PARAMETERS[function].split()) <= set(inspect.signature(function).parameters)


def test_every_name_that_1_0_0_exported_is_still_in_capsule_core():
    names = (
        "CacheSettings Check Command DamagedCapsuleError Gap HostLimits Invocation Origin OutputSettings Receipt "
        "SettingsError SettingsSection State Store StoreError ToolKind UnknownCapsuleError Usage View ViewLimit "
        "compile_pattern hookspec parse_command parse_id recovery_line redact structure terminal_lines transaction "
        "variables_of"
    )
    assert [name for name in names.split() if not hasattr(importlib.import_module("capsule_core"), name)] == []
