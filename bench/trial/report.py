"""What runs cost and achieved: scores, the paired summary, and transcripts."""

import random
import re
import statistics
from collections import Counter
from collections.abc import Iterator

from bench.trial.conversation import Json, call_text, count_tokens, shared_prefix
from bench.trial.runs import Run

CODE_ACTIONS = frozenset(
    "read outline uses find tests edit rename replace undo project file batch flow execute".split()
)
CACHE_READ_PRICE = 0.1
FINISHED = ("answered", "capped")
MEASURES = ("calls", "requests", "input", "new_input", "output", "bill")
_RESAMPLES = 10_000
_SHELL_ACTION = re.compile(
    r"(?:^|[;&|({`]|\b(?:do|then|else|if|time|xargs|timeout \S+)\s)\s*(?:\S*/)?capsule\s+(?:call\s+)?([a-z]+)",
    re.MULTILINE,
)


def uses_in(call: Json) -> list[str]:
    """What a call asks of Capsule, each as `shell:ACTION`, `mcp:ACTION` or `skill:NAME`."""
    name, given = call["name"], call["input"]
    if name == "Bash":
        return [f"shell:{action}" for action in _SHELL_ACTION.findall(str(given.get("command", "")))]
    if name.startswith("mcp__") and "capsule" in name:
        return [f"mcp:{given.get('action') or name.rpartition('__')[2]}"]
    if name == "Skill" and "capsule" in str(given.get("skill")):
        return [f"skill:{given['skill']}"]
    return []


def score(run: Run) -> Json:
    """Run the hidden tests on a finished run's project, once."""
    if not run.has("score"):
        run.write("score", {"failing": run.task.failing(run.root / "project")})
    return run.read("score")


def measure(run: Run) -> Json:
    replies, total, new, earlier = run.replies(), 0, 0, []
    for number in range(1, len(replies) + 1):
        blocks = run.blocks(number)
        sizes = [count_tokens(block.text) for block in blocks]
        total, new, earlier = total + sum(sizes), new + sum(sizes[shared_prefix(earlier, blocks) :]), blocks
    calls = [call for reply in replies for call in reply["calls"]]
    output = sum(map(count_tokens, [*map(call_text, calls), *(reply["text"] for reply in replies)]))
    uses = Counter(use for call in calls for use in uses_in(call))
    off_limits = (run.task.repository, f"{run.trial}/tasks", f"{run.trial}/records")
    return {
        "run": run.name,
        "task": run.settings["task"],
        "arm": run.arm,
        "state": run.state,
        "solved": not score(run)["failing"],
        "calls": len(calls),
        "requests": len(replies),
        "input": total,
        "new_input": new,
        "output": output,
        "bill": round(new + CACHE_READ_PRICE * (total - new) + output),
        "uses": dict(uses),
        "used_action": any(not use.startswith("skill:") and use.partition(":")[2] in CODE_ACTIONS for use in uses),
        "peeked": any(path in call_text(call) for call in calls for path in off_limits),
    }


def change(pairs: list[tuple[float, float]]) -> tuple[float, float, float]:
    """The relative change from the first figures' sum to the second's, and its 95% interval over resampled pairs."""

    def of(sample: list[tuple[float, float]]) -> float:
        before, after = map(sum, zip(*sample, strict=True))
        return after / before - 1 if before else float("inf") if after else 0.0

    chance = random.Random(0)
    spread = sorted(of(chance.choices(pairs, k=len(pairs))) for _ in range(_RESAMPLES))
    return of(pairs), spread[_RESAMPLES // 40], spread[-_RESAMPLES // 40]


def report(runs: list[Run]) -> Iterator[str]:
    rows = [measure(run) for run in runs if run.state in FINISHED]
    yield f"{'run':7}{'task':22}{'arm':8}{'solved':7}" + "".join(f"{name:>10}" for name in MEASURES) + "  uses"
    for row in rows:
        notes = [f"{use}×{count}" for use, count in row["uses"].items()]
        notes += ["CAPPED"] * (row["state"] == "capped") + ["LOOKED AT THE TASK'S FILES"] * row["peeked"]
        figures = "".join(f"{row[name]:>10}" for name in MEASURES)
        solved = "yes" if row["solved"] else "no"
        yield f"{row['run']:7}{row['task']:22}{row['arm']:8}{solved:7}{figures}  {' '.join(notes)}"
    for run in runs:
        if run.state not in FINISHED:
            yield f"{run.name:7}{run.settings['task']:22}{run.arm:8}left out: {run.state}"
    yield from _summary(rows)


def _summary(rows: list[Json]) -> Iterator[str]:
    if installed := [row for row in rows if row["arm"] == "with"]:
        used = sum(row["used_action"] for row in installed)
        yield f"\nUsed a code action unprompted: {used} of {len(installed)} runs ({used / len(installed):.0%})"
    groups = [
        [[row for row in rows if (row["task"], row["arm"]) == (task, arm)] for arm in ("without", "with")]
        for task in sorted({row["task"] for row in rows})
    ]
    if not (paired := [arms for arms in groups if all(arms)]):
        yield "No task has a finished run in both arms."
        return
    yield f"\n{len(paired)} paired tasks; a task's repeated runs are averaged"
    yield f"{'':10}{'without':>10}{'with':>10}{'change':>9}  95% interval"
    for name in ("solved", *MEASURES):
        pairs = [tuple(statistics.fmean(row[name] for row in arm) for arm in arms) for arms in paired]
        before, after = map(sum, zip(*pairs, strict=True))
        spread = "" if name == "solved" else "{:>+9.1%}  {:+.1%} to {:+.1%}".format(*change(pairs))
        yield f"{name:10}{before:>10.1f}{after:>10.1f}{spread}"


def transcript(run: Run, width: int) -> Iterator[str]:
    """A run's calls and what came back, each cut to about *width* characters."""

    def short(text: str) -> str:
        if len(text) > width:
            text = f"{text[: width * 2 // 3]}\n[... {len(text) - width} characters ...]\n{text[-width // 3 :]}"
        return text.strip().replace("\n", "\n    ")

    yield f"{run.name}: {run.settings['task']}, {run.arm} Capsule, {run.state}\n    {short(run.task.statement)}"
    for number, reply in enumerate(run.replies(), 1):
        yield f"\n#{number} {short(reply['text'])}"
        for call in reply["calls"]:
            yield f"> {call['name']} " + " ".join(f"{key}={short(str(value))}" for key, value in call["input"].items())
        if run.has(f"request-{number + 1}"):
            blocks = run.blocks(number + 1)
            last_said = max((at for at, block in enumerate(blocks) if block.role == "assistant"), default=-1)
            for block in blocks[last_said + 1 :]:
                yield f"< {block.role}, {count_tokens(block.text)} tokens\n    {short(block.text)}"
    if run.state == "broken":
        yield run.read("end")["detail"]
