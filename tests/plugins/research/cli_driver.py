"""A research workspace for tests, and the plans and experiments that they share."""

import contextlib
import functools
import io
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from capsule_cli.main import main
from capsule_core import Engine

HEAD = """\
hypothesis = "x is large."
predictions = ["x is above 0.5."]
analysis_plan = "Measure x."

[results_contract]
x = "The measurement."
"""
SEEDED = """\
import json, os, pathlib
seed = int(os.environ["CAPSULE_SEED"])
pathlib.Path("results/figures").mkdir(parents=True, exist_ok=True)
"""
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'


def check(kind, subject, name="main", extra=""):
    key = {"expr": "expr", "artifact": "path", "script": "script"}[kind]
    return f'\n[[checks]]\nid = "{name}"\nkind = "{kind}"\n{key} = {json.dumps(subject)}\n{extra}\n'


def plan(expr="results.x > 0.5", more=""):
    return HEAD + check("expr", expr) + more


def experiment(x="0.9", before=""):
    """Code that writes x, which is JSON text, beside a value that depends on the seed."""
    results = f'\'{{"x": {x}, "noise": %d}}\' % (seed // 2)'
    return f"{SEEDED}{textwrap.dedent(before)}\npathlib.Path('results/results.json').write_text({results})\n"


@functools.lru_cache(maxsize=1)
def _engine(state):
    """Finding the plugins takes longer than most commands, so the commands of one test share an engine."""
    return Engine(state)


class Said(NamedTuple):
    code: int
    text: str


class Driver:
    """Drives the real command line, in this process. The last capsule made is the one that it works on."""

    def __init__(self, root):
        self.root = Path(root)
        self.path = None

    def __call__(self, *args):
        output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
        with (
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
            mock.patch("capsule_cli.main.Engine", lambda: _engine(os.environ["CAPSULE_STATE"])),
        ):
            code = main(list(map(str, args)))
        return Said(code, output.buffer.getvalue().decode())

    def ok(self, *args):
        said = self(*args)
        assert said.code == 0, said.text
        return said.text

    def data(self, *args):
        return json.loads(self(*args, "--json").text.splitlines()[-1])

    @property
    def id(self):
        return self.path.name[:4]

    @property
    def label(self):
        return self.data("show", self.id)["label"]

    def new(self, title="Trial", *options):
        before = set(self.root.glob("capsules/**/capsule.toml"))
        self.ok("new", title, *options)
        [manifest] = set(self.root.glob("capsules/**/capsule.toml")) - before
        self.path = manifest.parent
        return self

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def read(self, name):
        return (self.path / name).read_text(encoding="utf-8")

    def frozen(self, prereg=None, code=None, *new):
        self.new(*new).write("prereg.toml", prereg or plan())
        self.ok("freeze", self.id)
        self.write("run.py", code or experiment())
        return self

    def run(self, *options):
        return self("run", self.id, *options)

    def verify(self, *options):
        return self("verify", self.id, "--no-judge", *options)

    def decided(self, prereg=None, code=None, *new):
        self.frozen(prereg, code, *new).run()
        return self.verify()

    def elsewhere(self, root):
        """Give a driver for the same capsule in a clone or a copy of the workspace."""
        other = Driver(root)
        other.path = other.root / self.path.relative_to(self.root)
        return other

    def settings(self, text):
        (self.root / ".capsule-corp").mkdir(exist_ok=True)
        (self.root / ".capsule-corp/settings.toml").write_text(text)


def git(folder, *args):
    identity = ["-c", "user.name=t", "-c", "user.email=t@t", "-c", "init.defaultBranch=main"]
    done = subprocess.run(["git", *identity, *map(str, args)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "--allow-empty", "-m", "work")


def writes(results, before=""):
    """Code that writes the value of a Python expression as its results."""
    dump = f"json.dump({results}, open('results/results.json', 'w'))"
    return f"{SEEDED}import random, time\n{textwrap.dedent(before)}\n{dump}\n"


def path_without(*programs):
    folders = os.environ["PATH"].split(os.pathsep)
    kept = [each for each in folders if not any((Path(each) / name).exists() for name in programs)]
    return os.pathsep.join([str(Path(sys.executable).parent), *kept])


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def hangs_once(marker):
    """Code that notes its process and its worker's parent, and hangs, the first time that it is started."""
    return experiment(
        before=f"""
        import time
        if not os.path.exists({str(marker)!r}):
            grandparent = open(f"/proc/{{os.getppid()}}/stat").read().rpartition(") ")[2].split()[1]
            pathlib.Path({str(marker)!r}).write_text(f"{{os.getpid()}} {{grandparent}}")
            time.sleep(600)
        """
    )


def documented_plugin(hook):
    manual = (Path(__file__).parents[3] / "docs/research/extending.md").read_text(encoding="utf-8")
    return next(code for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if hook in code)
