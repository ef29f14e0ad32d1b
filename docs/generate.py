"""Write the reference pages from the declarations that the product itself runs on: python docs/generate.py"""

import json
import tempfile
from pathlib import Path

import attrs

from capsule_core import Engine
from capsule_core.plugin import variables_of

NOTICE = "<!-- Written by docs/generate.py. Change the declaration, then run that. -->"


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


def settings_page(engine):
    parts = [
        "# Settings",
        NOTICE,
        "Settings are tables of `settings.toml` in the [state folder](architecture.md#the-state-folder),"
        " which the server, hooks and wrappers all read.\n"
        "A variable overrides the file: a switch is `0` or `1`, and a list has commas.\n"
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
                field.metadata["doc"],
            )
            for field in attrs.fields(section)
        ]
        summary = section.__doc__.strip().partition("\n")[0]
        parts += [] if f"## {section.section}" in parts else [f"## {section.section}"]
        parts += [summary, table(["Key", "Variable", "Default", "Meaning"], rows)]
    return "\n\n".join(parts) + "\n"


def pages():
    with tempfile.TemporaryDirectory() as state:
        engine, docs = Engine(state, environ={}), Path(__file__).parent
        return {docs / "actions.md": actions_page(engine), docs / "settings.md": settings_page(engine)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
