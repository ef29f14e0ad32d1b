"""The `edit` action: change files by SEARCH/REPLACE blocks."""

from pathlib import Path

from capsule_core import Caller, CapsuleError, Engine, PayloadError, Result
from capsule_plugins.files import blocks, checks, journal, matching, previews, writing
from capsule_plugins.files.actions import Edit
from capsule_plugins.files.blocks import Block
from capsule_plugins.files.writing import Planned
from capsule_plugins.kit.document import Document, is_secret, missing, read_file
from capsule_plugins.kit.suites import TEST_FOLDER, TEST_NAME
from capsule_plugins.kit.workspace import display_path, resolve_path, workspace_root

_FAULT_CHARS = 12_000


def edit(payload: Edit, engine: Engine, caller: Caller) -> Result:
    """Change the files as one transaction, then run the checks."""
    if payload.preview:
        return previews.drawn_preview(_plan(payload, engine, caller), engine)
    if payload.before:
        return _tests_first(payload, engine, caller)
    with journal.exclusive(engine.writable_state):
        written = writing.write(_plan(payload, engine, caller), engine, caller)
    return checks.run_after(written.result(written.summaries), payload.checks, engine, caller, root=payload.root)


def _tests_first(payload: Edit, engine: Engine, caller: Caller) -> Result:
    """Write the edit's test files, run the checks on the old code, write the rest, and run them again."""

    def write(planned: list[Planned]) -> Result:
        with journal.exclusive(engine.writable_state):
            written = writing.write(planned, engine, caller)
        return written.result(written.summaries)

    planned = _plan(payload, engine, caller)
    tests = [each for each in planned if TEST_NAME.search(each.name) or TEST_FOLDER.search(each.name)]
    tests = tests if len(tests) < len(planned) else []
    first = write(tests)
    try:
        before = checks.run_before(payload.checks, engine, caller, root=payload.root)
        second = write([each for each in planned if each not in tests])
    except CapsuleError as error:
        raise CapsuleError(
            f"{error}\nBut the tests were written first:\n{first.text}" if tests else str(error)
        ) from None
    data = {**second.data, "files": [*first.data["files"], *second.data["files"]]}
    both = Result(f"{first.text}\n{second.text}".lstrip(), data=data)
    label = "the old code with the new tests" if tests else checks.BEFORE
    return checks.run_after(both, payload.checks, engine, caller, root=payload.root, before=before, label=label)


def _plan(payload: Edit, engine: Engine, caller: Caller) -> list[Planned]:
    """Work out each file's new version, or refuse the edit with all of its faults."""
    try:
        given = blocks.parse(payload.text, payload.path)
    except PayloadError as error:
        raise PayloadError(f"Nothing was written. {error}") from None
    root, names = workspace_root(caller, payload.root), dict.fromkeys(block.path for block in given)
    writing.ask_ahead([str(root / name) for name in names], caller)
    paths = {name: resolve_path(name, engine, caller, root=payload.root, writing=True) for name in names}
    by_file: dict[Path, list[Block]] = {}
    for block in given:
        by_file.setdefault(paths[block.path], []).append(block)
    planned: list[Planned] = []
    faults: list[str] = []
    for path, own in by_file.items():
        name = display_path(path, root)
        try:
            writing.check_target(own[0].path, path, planned)
            version, unfit = _plan_file(path, name, own, payload.encoding, engine, caller)
        except PayloadError as error:
            faults.append(str(error) if str(error).startswith(name[-200:]) else f"{name}: {error}")
        else:
            planned.append(version)
            faults += [f"{name}, {fault}" for fault in unfit]
    if faults:
        raise PayloadError(_refusal(faults, several=len(given) > 1))
    return planned


def _plan_file(
    path: Path, name: str, own: list[Block], encoding: str, engine: Engine, caller: Caller
) -> tuple[Planned, list[str]]:
    before = read_file(path, name)
    if before is None and "".join(own[0].old).strip():
        raise PayloadError(f"{missing(path, name)} An empty SEARCH creates a file.")
    secret = any(is_secret(given, path, before or b"", engine, caller) for given in {block.path for block in own})
    document = Document.parse(before or b"", encoding)
    text, faults = matching.apply(document.text, own, quoting=not secret)
    written = "".join(line for block in own for line in block.new)
    after = writing.edited(document, before or b"", written, lambda _: text)
    return Planned(path, name, before, after, secret or engine.never_stores(content=after), document.encoding), faults


def _refusal(faults: list[str], *, several: bool) -> str:
    """Name every fault. Once the room is used up, they come without the file's lines."""
    lines, room = ["Nothing was written." + " Mend these, and send all blocks again." * several], _FAULT_CHARS
    for fault in faults:
        lines.append(fault if room > 0 else fault.partition("\n")[0].removesuffix(":"))
        room -= len(fault)
    return "\n".join(lines)
