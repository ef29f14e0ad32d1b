import pytest

from capsule_core import Caller


@pytest.fixture
def file(engine, workspace):
    """Call the `file` action in the workspace."""

    def call(path=None, *, caller=None, **payload):
        return engine.call("file", {"path": path, **payload}, caller=caller or Caller())

    return call


@pytest.fixture
def source(workspace):
    """A Python file of 300 different lines, with tabs and trailing spaces."""
    path = workspace / "app.py"
    path.write_text("".join(f"def task_{n}(load):\n\tspare = load * {n}  \n\treturn spare + {n}\n" for n in range(100)))
    return path


def block(old, new, width=7):
    """Give a SEARCH/REPLACE block."""
    lines = ["<" * width + " SEARCH", old, "=" * width, new, ">" * width + " REPLACE"]
    return "".join(f"{line}\n" for line in lines if line)
