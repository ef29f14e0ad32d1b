"""Play a conversation to an engine, as a host's plugin would."""

import itertools

import attrs
import zstandard

from capsule_core import Caller, Reader
from capsule_core.events import AfterTool, BeforeCompaction, BeforeTool, Prompt, Start, Stop, ToolCall

TASK = "Fix the failing login test in the authentication module"
OTHER_TASK = "Write release documentation describing every payment endpoint for customers"
LINE = "Capsule: batch calls; verify"
STRICT_LINE = "Capsule: ≤90 reads; batch calls; verify; no subagents/worktrees; answer ≤220 words unless asked"
_NUMBERS = itertools.count()


def shell(command):
    return ToolCall(kind="shell", name="Bash", command=command, arguments={"command": command})


def read(path, **arguments):
    return ToolCall(kind="read", name="Read", paths=(path,), arguments={"file_path": path, **arguments})


def edit(path):
    return ToolCall(kind="edit", name="Edit", paths=(path,), arguments={"file_path": path})


def own(action, payload):
    return ToolCall(kind="capsule", name="capsule", arguments={"action": action, "payload": payload})


def lines(word, count=200):
    return "".join(f"{word} {n}: the quick brown fox number {n * n} jumps\n" for n in range(count))


def stored_files(folder):
    """Every file of the state, decompressed."""
    for path in folder.rglob("*"):
        if path.is_file():
            data = path.read_bytes()
            if (start := data.find(b"\x28\xb5\x2f\xfd", 0, 64)) >= 0:
                data = zstandard.ZstdDecompressor().decompressobj().decompress(data[start:])
            yield path, data


@attrs.frozen
class ScriptedConversation:
    engine: object
    cwd: object
    reader: Reader = Reader("session")
    host: str = "claude"
    log: object = None
    window: int | None = None

    def but(self, **changes):
        return attrs.evolve(self, **changes)

    def subagent(self, name="child"):
        return self.but(reader=Reader(self.reader.session, name))

    def send(self, kind, **fields):
        where = {"host": self.host, "reader": self.reader, "cwd": self.cwd, "log": self.log}
        return self.engine.notify(kind(**where, context_window=self.window, **fields))

    def prompt(self, text=TASK):
        return self.send(Prompt, text=text).context

    def attempt(self, call):
        """Give the reason for which a call is withheld."""
        return self.send(BeforeTool, call=attrs.evolve(call, call_id=f"call-{next(_NUMBERS)}")).withhold

    def do(self, call, output="ok", exit_code=0, capsule_id=None):
        """Make a call that has to go through, and give what Capsule adds around it."""
        before = self.send(BeforeTool, call=call)
        assert not before.withhold
        after = self.send(AfterTool, call=call, output=output, exit_code=exit_code, capsule_id=capsule_id)
        return "\n".join(filter(None, [before.context, after.context]))

    def view(self, call, output, exit_code=0, host=None):
        """Make a call whose output takes the way through the pipeline."""
        view = self.engine.reduce(
            output,
            command=call.command,
            tool=call.kind,
            exit_code=exit_code,
            reader=self.reader,
            cwd=self.cwd,
            host=host,
        )
        self.do(call, view.text, exit_code, view.capsule_id)
        return view

    def spend(self):
        """Read new files until one is withheld, and give the number that went through."""
        return next(n for n in range(500) if self.attempt(shell(f"cat file-{next(_NUMBERS)}.py")))

    def stop(self, message):
        self.send(Stop, message=message)

    def compact(self):
        self.send(BeforeCompaction)
        return self.send(Start, source="compact").context

    def status(self):
        caller = Caller(cwd=self.cwd, reader=self.reader)
        return self.engine.call("advisor", {"operation": "status"}, caller=caller).data

    def report(self):
        return self.engine.call("advisor", {"operation": "report"})
