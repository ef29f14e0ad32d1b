import re
import subprocess

from capsule_core import Capture, terminal_lines

GAP = re.compile(r"\[lines? (\d+)(?:-(\d+))? omitted[^\n]*\]")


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
    lines = terminal_lines(text)
    return Capture(lines=lines, numbers=range(1, len(lines) + 1), command=command, exit_code=exit_code)


def omitted(view):
    """The numbers of the lines that the view's markers say are missing."""
    return {number for first, last in GAP.findall(view.text) for number in range(int(first), int(last or first) + 1)}
