"""prereg.toml: its shape, and the faults that must be mended before it is frozen."""

import ast
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Literal

import attrs

from capsule_plugins.research.documents import Toml, python_nodes, read_bytes
from capsule_plugins.research.errors import CheckError, ResearchError
from capsule_plugins.research.plan.expressions import Expression, KeyPath
from capsule_plugins.research.plan.refutability import seems_always_true

MAX_CHECKS = 200
_MANY_ASSUMPTIONS = 6
_FIELD_OF_KIND = {"expr": "expr", "artifact": "path", "script": "script"}


@attrs.frozen(kw_only=True)
class Promise:
    """One key of the results contract."""

    description: str = ""
    type: Literal["any", "number", "integer", "boolean", "string", "array", "object"] = "any"


@attrs.frozen(kw_only=True)
class Check:
    id: str
    kind: Literal["expr", "artifact", "script"]
    description: str = ""
    role: Literal["prediction", "validity"] | None = None
    expr: str = ""
    path: str = ""
    script: str = ""

    @property
    def predicts(self) -> bool:
        """If it is false the hypothesis is refuted. Otherwise the experiment is broken."""
        return self.role == "prediction" or (self.role is None and self.kind != "artifact")

    @property
    def subject(self) -> str:
        return self.expr or self.path or self.script

    @property
    def script_file(self) -> str:
        return self.script.partition(":")[0].replace(".", "/") + ".py"

    @property
    def artifact(self) -> PurePosixPath:
        return PurePosixPath(self.path.replace("\\", "/"))


@attrs.frozen(kw_only=True)
class NegativeControl:
    """A setting with no effect to find, under which the predictions must not all hold."""

    description: str
    env: dict[str, str] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Prereg:
    hypothesis: str
    predictions: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    analysis_plan: str = ""
    results_contract: dict[str, Promise] = attrs.Factory(dict)
    checks: tuple[Check, ...] = ()
    negative_control: NegativeControl | None = None

    @property
    def script_files(self) -> list[str]:
        return sorted({check.script_file for check in self.checks if check.kind == "script"})

    @property
    def claim(self) -> str:
        """A digest of the hypothesis, a colon, and a digest of the prediction checks."""
        checks = "\0".join(sorted(check.subject for check in self.checks if check.predicts))
        texts = ("".join(text.casefold().split()) for text in (self.hypothesis, checks))
        return ":".join(hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts)

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if len(self.assumptions) > _MANY_ASSUMPTIONS:
            warnings.append(f"{len(self.assumptions)} assumptions leave much room to explain a result away.")
        if self.seems_irrefutable:
            warnings.append(
                "every value that was tried passes the prediction checks, which qualifies the verdict. "
                "Revise them before any run, or add a negative control to show that they can fail."
            )
        return warnings

    @property
    def seems_irrefutable(self) -> bool:
        """A negative control settles the question by experiment."""
        predictions = (check for check in self.checks if check.predicts)
        return not self.negative_control and all(each.expr and seems_always_true(each.expr) for each in predictions)

    def declares(self, path: KeyPath) -> bool:
        return any(".".join(map(str, path[: n + 1])) in self.results_contract for n in range(len(path)))


def parse_prereg(document: Toml) -> Prereg:
    data = dict(document.data)
    if "check" in data and "checks" not in data:
        data["checks"] = data.pop("check")
    if isinstance(contract := data.get("results_contract"), dict):
        data["results_contract"] = {
            key: {"description": value} if isinstance(value, str) else value for key, value in contract.items()
        }
    if isinstance(data.get("checks"), list) and len(data["checks"]) > MAX_CHECKS:
        raise ResearchError(f"{document.name} has more than {MAX_CHECKS} checks. Split it into several capsules.")
    return document.build(Prereg, data)


def sound_prereg(document: Toml, folder: Path | None = None) -> Prereg:
    """Parse a plan that can be run and can go both ways. With *folder*, its check scripts must be there."""
    prereg = parse_prereg(document)
    if faults := [f"{document.at(key)}: {fault}." for key, fault in _faults(prereg, folder)]:
        raise ResearchError("\n".join(faults))
    return prereg


def _faults(prereg: Prereg, folder: Path | None) -> Iterator[tuple[str, str]]:
    if not prereg.hypothesis.strip():
        yield "hypothesis", "it is empty. State what you expect"
    if not any(check.predicts and check.kind != "artifact" for check in prereg.checks):
        yield "checks", "nothing could refute the hypothesis. Add an expr or script check of a prediction"
    for name in prereg.negative_control.env if prereg.negative_control else ():
        if not re.fullmatch(r"(?!CAPSULE_)[A-Za-z_]\w*", name, re.ASCII):
            yield f"negative_control.env.{name}", "give a variable's name that does not start with CAPSULE_"
    for number, check in enumerate(prereg.checks):
        if not re.fullmatch(r"[\w-]{1,100}", check.id):
            yield f"checks[{number}].id", "use only letters, digits, - and _"
        elif any(check.id == earlier.id for earlier in prereg.checks[:number]):
            yield f"checks[{number}].id", f"{check.id} is used twice"
        wanted = _FIELD_OF_KIND[check.kind]
        if [field for field in _FIELD_OF_KIND.values() if getattr(check, field).strip()] != [wanted]:
            yield f"checks[{number}]", f"a check of kind {check.kind} takes {wanted}, and no other kind's key"
        elif fault := _check_fault(check, prereg, folder):
            yield f"checks[{number}].{wanted}", f"check {check.id}: {fault}"


def _check_fault(check: Check, prereg: Prereg, folder: Path | None) -> str | None:
    if check.kind == "artifact":
        parts = check.artifact.parts
        if len(parts) < 2 or parts[0] != "results" or ".." in parts:
            return f"{check.path} is outside results/, which holds all that a run produces"
        return "an artifact shows validity and predicts nothing" if check.predicts else None
    if check.kind == "script":
        if not re.fullmatch(r"\w+(\.\w+)*:\w+", check.script):
            return "write it as module:function"
        return _script_fault(folder, check.script_file, prereg) if folder else None
    try:
        expression = Expression(check.expr)
    except CheckError as error:
        return str(error)
    if part := expression.constant_part():
        return f"`{part}` does not depend on the results, so it tests nothing"
    if undeclared := [str(path[0]) for path in expression.reads if not prereg.declares(path)]:
        declared = ", ".join(prereg.results_contract) or "nothing"
        return f"it reads {undeclared[0]}, but results_contract declares {declared}. Declare it or mend the name"
    return None


def _script_fault(folder: Path, script: str, prereg: Prereg) -> str | None:
    if not (folder / script).is_file():
        return f"{script} is missing. It is frozen with the plan, so write it first"
    nodes = python_nodes(read_bytes(folder / script)) or []
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module:
            modules += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    for path in (module.replace(".", "/") for module in modules):
        for file in (f"{path}.py", f"{path}/__init__.py"):
            if (folder / file).is_file() and file not in prereg.script_files:
                return f"{script} imports {file}, which could change after the freeze. Move what it needs into {script}"
    return None
