"""Describe the public surface, a line for each thing. To renew the snapshot: python -m tests.release.surface"""

import enum
import importlib
import inspect
import re
import tempfile
import typing
from pathlib import Path

import attrs
import click

from capsule_cli.group import Root
from capsule_core import Engine, variables_of
from capsule_mcp import tools

SNAPSHOT = Path(__file__).with_name("surface.txt")
MODULES = [
    "capsule_core",
    *(f"capsule_core.{name}" for name in ("budget", "events", "hookspecs", "logs", "testing")),
    *(f"capsule_plugins.project.{name}" for name in ("hookspecs", "language")),
    *(f"capsule_plugins.research.{name}" for name in ("hookspecs", "executors.base", "runners.base")),
]


def plain(value):
    """Text that is the same in every version of Python, however an annotation was imported."""
    text = str(value).replace("ForwardRef", "").replace("NoneType", "None")
    text = re.sub(r"<function (\w+) at 0x\w+>|<class '([\w.]+)'>", r"\1\2", text)
    text = re.sub(r"\b(?:capsule_\w+|collections|pathlib|sqlite3|threading|typing)(?:\.[a-z_]+)*\.", "", text)
    text = re.sub(r"""\(?['"]([A-Z]\w+)['"]\)(?=[,\]])|, is_class=True""", r"\1", text)
    text = re.sub(r"""['"]""", "", text.replace("= ''", "= (empty)"))
    while (union := re.sub(r"\b(Optional|Union)\[((?:[^\[\]]|\[[^\[\]]*\])*)\]", as_union, text)) != text:
        text = union
    return text


def as_union(match):
    return re.sub(r", (?![^\[]*\])", " | ", match[2]) + " | None" * (match[1] == "Optional")


def signature(function):
    return plain(inspect.signature(function))


def class_lines(name, cls):
    bases = [base.__name__ for base in cls.__bases__ if base.__name__ not in ("object", "Generic")]
    yield f"class {name}({', '.join(bases)})"
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{member}" for member in cls.__members__)
        return
    if not getattr(cls, "_is_protocol", False) and vars(cls).keys() & {"__init__", "__new__"}:
        yield name + signature(cls).removesuffix(" -> None")
    for member, value in sorted(vars(cls).items()):
        if not member.startswith(("_", "test_")):
            function = getattr(value, "__func__", value)
            if inspect.isfunction(function):
                yield f"{name}.{member}{signature(function)}"
            elif getter := getattr(value, "fget", None) or getattr(value, "func", None):
                yield f"{name}.{member}: {signature(getter).partition(' -> ')[2]}"


def module_lines(module):
    own = (name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__)
    for short in sorted(getattr(module, "__all__", None) or (name for name in own if not name.startswith("_"))):
        name, value = f"{module.__name__}.{short}", getattr(module, short)
        if typing.get_origin(value):
            yield f"{name} = {plain(value)}"
        elif inspect.isclass(value):
            yield from class_lines(name, value)
        elif callable(value) and inspect.isfunction(inspect.unwrap(value)):
            yield name + signature(value) + " firstresult" * getattr(value, "capsule_spec", {}).get("firstresult", 0)
        else:
            yield name


def engine_lines(engine):
    """What an engine holds, which its class does not show."""
    for name, holder in (("capsule_core.Engine", engine), ("capsule_core.Engine.plugins", engine.plugins)):
        yield from (f"{name}.{each}: {type(value).__name__}" for each, value in vars(holder).items() if each[0] != "_")
    yield from list(class_lines("capsule_core.Engine.plugins", type(engine.plugins)))[2:]


def field_lines(prefix, fields):
    for field in fields:
        facts = {key: value for key, value in field.items() if key in ("default", "minimum", "maximum")}
        kind = "object" if "fields" in field else field["type"]
        details = [kind, *["required"] * field["required"], *(f"{key}={facts[key]!r}" for key in sorted(facts))]
        yield f"{prefix}{field['name']}: {' '.join(details)}"
        yield from field_lines(f"{prefix}{field['name']}.", field.get("fields", []))


def action_lines(engine):
    for name in sorted(engine.actions):
        described = engine.call("discover", name).data
        yield f"action {name} may {', '.join(described['effects'])}"
        yield from field_lines(f"action {name} ", described["fields"])


def command_lines(path, command):
    arguments = [each.name.upper() for each in command.params if isinstance(each, click.Argument)]
    yield " ".join([path, *arguments])
    options = (each for each in command.params if isinstance(each, click.Option))
    yield from sorted(
        f"{path} {'/'.join(each.opts + each.secondary_opts)}{' VALUE' * (not each.is_flag)}" for each in options
    )
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in sorted(command.list_commands(context)):
            yield from command_lines(f"{path} {name}", command.get_command(context, name))


def setting_lines(engine):
    for section in sorted(engine.plugins.gather("capsule_settings"), key=lambda each: each.section):
        for field in attrs.fields(section):
            yield f"setting {section.section}.{field.name} {variables_of(section)[field.name]} = {field.default!r}"


def surface():
    with tempfile.TemporaryDirectory() as state:
        engine = Engine(state, environ={})
        return [
            *(line for name in MODULES for line in module_lines(importlib.import_module(name))),
            *engine_lines(engine),
            *(f"tool {tool['name']}({', '.join(tool['inputSchema']['properties'])})" for tool in tools.TOOLS),
            *action_lines(engine),
            *command_lines("capsule", Root(engine, engine.plugins.gather("capsule_commands"), {})),
            *setting_lines(engine),
        ]


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(surface()) + "\n", encoding="utf-8")
