import subprocess

from capsule_core import testing
from capsule_core._internal.pipeline.select import select
from capsule_plugins.profiles import registry

BUILT_IN = [*registry.profiles(), *registry.rules()]


def run(command, cwd):
    """Run a real command. Give what it printed on both streams, and the arguments that describe it to `reduce`."""
    done = subprocess.run(
        command, shell=True, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    return done.stdout.decode(), {"command": command, "exit_code": done.returncode}


def view_of(engine, command, cwd, **options):
    output, described = run(command, cwd)
    return output, engine.reduce(output, **described, **options)


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


def capture_of(text, command="./run", exit_code=1):
    return testing.capture_of(text, command=command, exit_code=exit_code)


def selection_of(capture, asked="auto"):
    """What the built-in profiles and rules select, before any rendering."""
    return select(capture, profiles=BUILT_IN, find_filter=lambda capture: None, asked=asked, lossless=False)[1]


def omitted(view):
    """The numbers of the lines that are not in the view as they were printed, nor as bare values."""
    return {number for gap in (view.receipt.gaps if view.receipt else ()) for number in range(gap.first, gap.last + 1)}
