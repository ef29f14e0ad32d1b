"""A second opinion from a model that sees the plan, the code and the results, and nothing that was said about them."""

import json
import re
import tempfile
from pathlib import Path

import attrs

from capsule_core import Caller, PayloadError
from capsule_core.plugin import structure
from capsule_plugins.research.documents import read_prose
from capsule_plugins.research.lifecycle.phases import conclude
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Judgement
from capsule_plugins.research.record.history import Attempt
from capsule_plugins.research.record.ignored import ignored_files
from capsule_plugins.research.record.staleness import unread_documents
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.runners import prompts
from capsule_plugins.research.runners.session import Agent

_FILE_CHARS, _EVIDENCE_CHARS = 60_000, 300_000
_WITHHELD = (".md", ".rst", ".lock", ".log")
_ANSWER_KEYS = ("supports_hypothesis", "confidence", "reasoning", "concerns")


def ask_judge(workspace: Workspace, agent: Agent, capsule: Capsule, prereg: Prereg, caller: Caller) -> Judgement:
    """Ask the agent, with no tools, whether the deciding run supports the hypothesis."""
    assert capsule.history.deciding
    evidence = _evidence(workspace, capsule, capsule.history.deciding)
    prompt = prompts.judge(prereg, read_prose(capsule.path / files.QUESTION), evidence)
    with tempfile.TemporaryDirectory(prefix="capsule-judge-", ignore_cleanup_errors=True) as empty:
        phase, transcript = agent.work(capsule.path, "judge", prompt, Path(empty), caller)
    if transcript.calls and not phase.error:
        tool = transcript.calls[0].partition(" ")[0]
        phase = attrs.evolve(phase, error=f"it called a tool ({tool}), so it may not have been blind")
    conclude(capsule, attrs.evolve(phase, blind=not transcript.calls))
    if phase.error:
        return Judgement(reasoning=f"The judge gave no verdict: {phase.error}", provenance=phase.provenance)
    return attrs.evolve(parse_judgement(transcript.reply), provenance=phase.provenance)


def parse_judgement(reply: str) -> Judgement:
    """Read the JSON object in the judge's reply."""
    fenced = re.findall(r"```(?:json)?\s*(\{.*?\})\s*```", reply[:100_000], re.DOTALL | re.IGNORECASE)
    for text in (*fenced[:1], reply[reply.find("{") : reply.rfind("}") + 1]):
        try:
            answer = json.loads(text, parse_constant=lambda _: None)
            return structure({key: answer[key] for key in _ANSWER_KEYS if answer.get(key) is not None}, Judgement)
        except (ValueError, AttributeError, RecursionError, PayloadError):
            continue
    return Judgement(reasoning="The judge's reply was not the JSON that was asked for.", raw=reply[:4000])


def _evidence(workspace: Workspace, capsule: Capsule, attempt: Attempt) -> dict[str, str]:
    """Give the code and outputs, but no file that git ignores. Write-ups and logs would sway the judge."""
    assert attempt.end
    kept = capsule.run_folder(attempt.code_folder)
    paths = {"results/results.json": capsule.path / "results/results.json"}
    for name in sorted(attempt.start.code, key=lambda name: (name != "run.py", not name.endswith(".py"), name)):
        ran = files.hash_file(kept / name) == attempt.start.code[name]
        paths[name] = kept / name if ran else capsule.path / name
    paths |= {f"results/{name}": capsule.path / "results" / name for name in attempt.end.outputs}
    private = ignored_files(capsule, [name for name in paths if (capsule.path / name).is_file()])
    write_ups = unread_documents(capsule, attempt)
    evidence, room = {}, _EVIDENCE_CHARS
    for name, path in paths.items():
        withheld = name in private or name.lower().endswith(_WITHHELD) or name in write_ups
        withheld = withheld or files.is_linked(capsule.path, str(path))
        text = "" if withheld else read_prose(path)
        if withheld or "\0" in text or (text and files.is_secret(workspace.engine, path)):
            text = "[not shown]"
        elif len(text) > (limit := max(0, min(room, _FILE_CHARS))):
            text = f"{text[:limit]}\n[cut after {limit:,} characters]"
        evidence[name], room = text, room - len(text)
    return evidence
