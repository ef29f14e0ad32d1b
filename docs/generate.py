"""Write the reference pages from the declarations that the product itself runs on: python docs/generate.py"""

import functools
import importlib
import inspect
import json
import re
import tempfile
from pathlib import Path

import attrs

from capsule_core import Engine
from capsule_core.plugin import variables_of

NOTICE = "<!-- Written by docs/generate.py. Change the declaration, then run that. -->"
API = {
    "capsule_core": "What a program that uses the [library](library.md) needs.",
    "capsule_core.events": "A host's events, for `Engine.handle`.",
    "capsule_core.history": "Folding a conversation.",
    "capsule_core.messages": "What `Engine.compact` gives, and how it reads a framework's messages.",
    "capsule_core.stores": "For a store of your own.",
    "capsule_core.tools": "Ready tools for a model.",
    "capsule_core.hookspecs": "The hooks that a [plugin](plugins.md) can implement.",
    "capsule_core.plugin": "Further names for plugins.",
    "capsule_core.rules": "[Rules](extending/rules.md) that shorten output.",
    "capsule_core.testing": "Aids for testing a plugin.",
    "capsule_plugins.kit.hosts": "[Adding a host](extending/hosts.md).",
}


def cell(text):
    return " ".join(str(text).split()).replace("|", "\\|").replace("<", "&lt;")


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *([cell(each) for each in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def limits(field):
    words = {"minimum": "from", "maximum": "up to"}
    bounds = [f"{word} {field[key]:,}" for key, word in words.items() if field.get(key) is not None]
    return f" ({' '.join(bounds)})" if bounds else ""


def field_rows(fields, prefix=""):
    for field in fields:
        default = "required" if field["required"] else f"`{json.dumps(field['default'])}`" if "default" in field else ""
        kind = (
            "object"
            if field["type"].startswith("{")
            else "[object]"
            if field["type"].startswith("[{")
            else field["type"]
        )
        yield f"`{prefix}{field['name']}`", kind + limits(field), default, field["doc"]
        yield from field_rows(field.get("fields", []), f"{prefix}{field['name']}.")


def actions_page(engine):
    parts = [
        "# Actions",
        NOTICE,
        'Each action is an MCP call (`{"action": ..., "payload": {...}}`), a command (`capsule ACTION --help`)'
        " and a library call (`Engine.call`).\n`capsule_read` takes the calls that only read.",
    ]
    for name, action in sorted(engine.actions.items()):
        described = engine.call("discover", name).data
        about = "\n".join(line.strip() for line in action.payload.__doc__.strip().splitlines())
        parts += [f"## {name}", about.replace("<", "&lt;"), f"It may: {', '.join(described['effects'])}."]
        parts += [table(["Field", "Type", "Default", "Meaning"], field_rows(described["fields"]))] * bool(
            described["fields"]
        )
    return "\n\n".join(parts) + "\n"


def in_repository(metadata):
    if metadata["personal"] or metadata["harmless"] is True:
        return "No" if metadata["personal"] else "Yes"
    return "".join(f"`{json.dumps(value)}`, or " for value in metadata["harmless"] or ()) + "with trust"


def settings_page(engine):
    parts = [
        "# Settings",
        NOTICE,
        "Settings are tables of `settings.toml` in the [state folder](architecture.md#the-state-folder),"
        " which the server, hooks and wrappers all read.\n"
        "A [repository](teams.md#share-settings) can hold settings too.\n"
        "A variable overrides both: a switch is `0` or `1`, and a list has commas.\n"
        "A number outside its bounds is moved to the nearest one.\n"
        "`CAPSULE_STATE` names the state folder, and `CAPSULE_RAW=1` leaves all output alone.",
    ]
    for section in sorted(engine.plugins.gather("capsule_settings"), key=lambda each: each.section):
        variables = variables_of(section)
        rows = [
            (
                f"`{field.name}`",
                f"`{variables[field.name]}`",
                ("" if field.default is None else f"`{json.dumps(field.default)}`") + limits(field.metadata),
                in_repository(field.metadata),
                field.metadata["doc"],
            )
            for field in attrs.fields(section)
        ]
        summary = section.__doc__.strip().partition("\n")[0]
        parts += [] if f"## {section.section}" in parts else [f"## {section.section}"]
        parts += [summary, table(["Key", "Variable", "Default", "In a repository", "Meaning"], rows)]
    return "\n\n".join(parts) + "\n"


def summary_of(value):
    return (inspect.getdoc(value) or "").partition("\n\n")[0]


def call_form(name, function):
    """Give a function's name with its parameters' names. Annotations and defaults print differently in each Python."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    bare = [each.replace(annotation=each.empty, default=each.empty) for each in parameters]
    return f"`{name}{inspect.Signature(bare)}`"


def api_rows(name, value):
    if inspect.isfunction(value):
        yield call_form(name, value), summary_of(value)
    elif inspect.isclass(value):
        fields = attrs.fields_dict(value) if attrs.has(value) else getattr(value, "_fields", ())
        public = [f"`{field}`" for field in fields if not field.startswith("_")]
        about = "" if re.match(rf"{name}\(", value.__doc__ or "") else summary_of(value)
        yield f"**`{name}`**", about + (f" Fields: {', '.join(public)}." if public else "")
        for member, each in vars(value).items():
            if member.startswith(("_", "test_")):
                continue
            if isinstance(each, (property, functools.cached_property)):
                yield f"`{name}.{member}`", summary_of(each)
            elif inspect.isroutine(each):
                yield call_form(f"{name}.{member}", getattr(value, member)), summary_of(getattr(value, member))
    else:
        yield f"`{name}`", ""


def api_page():
    parts = ["# Python API", NOTICE, "The source has each name's types and its full description."]
    for name, about in API.items():
        module = importlib.import_module(name)
        names = getattr(module, "__all__", None) or [each for each in vars(module) if each.startswith("capsule_")]
        rows = [row for each in names for row in api_rows(each, getattr(module, each))]
        parts += [f"## {name}", about, table(["Name", "Meaning"], rows)]
    return "\n\n".join(parts) + "\n"


def pages():
    with tempfile.TemporaryDirectory() as state:
        engine, docs = Engine(state, environ={}), Path(__file__).parent
        texts = {"actions.md": actions_page(engine), "api.md": api_page(), "settings.md": settings_page(engine)}
        return {docs / name: text for name, text in texts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
