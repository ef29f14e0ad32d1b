"""Find the faults that must be mended before a plan is frozen."""

import ast
import math
import re
from collections.abc import Iterator
from pathlib import Path

from capsule_plugins.research.documents import Toml, python_nodes, read_bytes
from capsule_plugins.research.errors import CheckError, ResearchError
from capsule_plugins.research.plan.coverage import unchecked_predictions
from capsule_plugins.research.plan.expressions import Expression, KeyPath, dotted
from capsule_plugins.research.plan.prereg import Check, Prereg, parse_prereg
from capsule_plugins.research.plan.sample_sizes import compares_a_sample_size
from capsule_plugins.research.plan.sweep import MAX_CELLS, Sweep, label

Fault = tuple[str, str]
"""The key at which a fault stands, and what is wrong there."""

VARIABLE_NAME = re.compile(r"(?!CAPSULE_)[A-Za-z_]\w*", re.ASCII)
_FIELD_OF_KIND = {"expr": "expr", "artifact": "path", "script": "script"}
_IDENTIFIER = re.compile(r"[A-Za-z]\w{0,63}", re.ASCII)


def valid_prereg(document: Toml, folder: Path | None = None, *, frozen: bool = False) -> Prereg:
    """Parse a plan that can be run and can go both ways. With *folder*, its check scripts must be there.

    A plan that is *frozen* already cannot be reworded, so it only has to be runnable.
    """
    prereg = parse_prereg(document)
    faults = [*_plan_faults(prereg), *_input_faults(prereg), *_check_faults(prereg, folder)]
    if not (faults or frozen):
        faults = list(_unclear_roles(prereg))
    if faults:
        raise ResearchError("\n".join(f"{document.at(key)}: {fault}." for key, fault in faults))
    return prereg


def _plan_faults(prereg: Prereg) -> Iterator[Fault]:
    if not prereg.hypothesis.strip():
        yield "hypothesis", "it is empty. State what you expect"
    if all(check.kind == "artifact" for check in prereg.prediction_checks):
        yield "checks", "nothing could refute the hypothesis. Add an expr or script check of a prediction"
    for name in prereg.negative_control.env if prereg.negative_control else ():
        if not VARIABLE_NAME.fullmatch(name):
            yield f"negative_control.env.{name}", "give a variable's name that does not start with CAPSULE_"
    if prereg.deterministic and not prereg.deterministic.reason.strip():
        yield "deterministic.reason", "it is empty. Say why no seed bears on the results"
    if prereg.sweep:
        yield from _sweep_faults(prereg, prereg.sweep)


def _sweep_faults(prereg: Prereg, sweep: Sweep) -> Iterator[Fault]:
    if not 2 <= sweep.size <= MAX_CELLS:
        yield "sweep", f"it has {sweep.size:,} cells. Give parameters or replicates that make 2 to {MAX_CELLS:,}"
    if prereg.deterministic and sweep.replicates > 1:
        yield "sweep.replicates", "replicates of a deterministic plan would all be the same. Remove one of the two"
    keys = {key.partition(".")[0] for key in prereg.results_contract}
    if "cells" in keys:
        yield "results_contract.cells", "a sweep's results list its cells under that key. Choose another"
    upper = [name.upper() for name in sweep.parameters]
    for name, values in sweep.parameters.items():
        place = f"sweep.parameters.{name}"
        if not _IDENTIFIER.fullmatch(name) or name in {*keys, "cells"} or upper.count(name.upper()) > 1:
            yield place, "give a name of letters, digits and _ that no other parameter or result has"
        elif not all(map(_is_parameter_value, values)):
            yield place, "each value must be a string, a finite number or a boolean"
        elif len(set(map(label, values))) < len(values):
            yield place, "a value is there twice. Use replicates to repeat a setting"


def _is_parameter_value(value: object) -> bool:
    if isinstance(value, str):
        return "\0" not in value
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _input_faults(prereg: Prereg) -> Iterator[Fault]:
    upper = [name.upper() for name in prereg.inputs]
    for name, declared in prereg.inputs.items():
        place = f"inputs.{name}"
        if not _IDENTIFIER.fullmatch(name) or upper.count(name.upper()) > 1:
            yield place, "give a name of letters, digits and _ that no other input has"
        elif not (declared.path or declared.url) or "\0" in declared.path:
            yield place, "give its path or its url"
        elif declared.path and all(part == ".." for part in Path(declared.path).parts):
            yield f"{place}.path", "the capsule itself lies in that folder. Give the data's own folder"
        elif declared.path and Path(declared.path).parts[0] in ("results", "runs", "run.py", "run.toml"):
            yield f"{place}.path", "that is the capsule's own code or output, and no input"
        elif declared.sha256 and not re.fullmatch(r"[0-9a-f]{64}", declared.sha256):
            yield f"{place}.sha256", "expected 64 hexadecimal digits"
        elif declared.url and not (declared.sha256 and re.match(r"https?://", declared.url, re.IGNORECASE)):
            yield f"{place}.url", "give an http or https address, and the file's sha256 beside it"


def _check_faults(prereg: Prereg, folder: Path | None) -> Iterator[Fault]:
    for number, check in enumerate(prereg.checks):
        place = f"checks[{number}]"
        if not re.fullmatch(r"[\w-]{1,100}", check.id):
            yield f"{place}.id", "use only letters, digits, - and _"
        elif any(check.id == earlier.id for earlier in prereg.checks[:number]):
            yield f"{place}.id", f"{check.id} is used twice"
        if check.predictions and not check.predicts:
            yield f"{place}.predictions", "a validity check tests no prediction"
        elif not all(1 <= each <= len(prereg.predictions) for each in check.predictions):
            yield f"{place}.predictions", f"the plan has {len(prereg.predictions)}, counted from 1"
        if check.each and not (prereg.sweep and check.kind == "expr"):
            yield f"{place}.each", "it is for an expr check in a plan with a sweep"
        wanted = _FIELD_OF_KIND[check.kind]
        if [field for field in _FIELD_OF_KIND.values() if getattr(check, field).strip()] != [wanted]:
            yield place, f"a check of kind {check.kind} takes {wanted}, and no other kind's key"
        elif fault := _subject_fault(check, prereg, folder):
            yield f"{place}.{wanted}", f"check {check.id}: {fault}"


def _subject_fault(check: Check, prereg: Prereg, folder: Path | None) -> str | None:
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
    sweep = None if check.each else prereg.sweep
    for path in expression.reads:
        selection, key = sweep.split(path) if sweep else ((), path)
        if sweep and (fault := _selection_fault(sweep, selection)):
            return fault
        if not any(".".join(map(str, key[: n + 1])) in prereg.results_contract for n in range(len(key))):
            declared = ", ".join(prereg.results_contract) or "nothing"
            name = key[0] if key else "no result"
            return f"it reads {name}, but results_contract declares {declared}. Declare it or mend the name"
        if sweep and path not in expression.list_reads and not isinstance(path[-1], int):
            return (
                f"in a sweep, results.{dotted(path)} is a list with a value for each cell. "
                "Take its mean, min or max, or set each = true to test every cell"
            )
    return None


def _selection_fault(sweep: Sweep, selection: KeyPath) -> str | None:
    for name, value in zip(selection[::2], selection[1::2], strict=True):
        labels = [label(each) for each in sweep.parameters[str(name)]]
        if value not in labels:
            return f"{name} has no value {value!r}. In quotes, its values are {', '.join(map(repr, labels[:10]))}"
    if len(set(selection[::2])) < len(selection) // 2:
        return "it chooses two values of one parameter, which no cell has"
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


def _unclear_roles(prereg: Prereg) -> Iterator[Fault]:
    if unchecked := unchecked_predictions(prereg):
        way_out = "Add one, or name all that a check tests in it, as in predictions = [1, 2]"
        yield "predictions", f"{unchecked}. {way_out}"
    for number, check in enumerate(prereg.checks):
        if check.role is not None or not check.expr:
            continue
        for condition in map(ast.unparse, Expression(check.expr).conditions):
            if compares_a_sample_size(condition):
                way_out = 'Give it a check of its own beside those of the predictions, or set role = "prediction"'
                yield f"checks[{number}].expr", f"`{condition}` is a sample size, which refutes nothing. {way_out}"
