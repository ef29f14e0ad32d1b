"""The `query` operation: rank, then pack."""

from collections.abc import Sequence

from capsule_core import Result, recovery_line
from capsule_plugins.project.budget import ANY_ID, Budget
from capsule_plugins.project.cone import cone
from capsule_plugins.project.excerpts import Match
from capsule_plugins.project.filling import fill
from capsule_plugins.project.findings import Findings, find
from capsule_plugins.project.packet import Packet, heading
from capsule_plugins.project.payload import ProjectCall
from capsule_plugins.project.project import Project
from capsule_plugins.project.roles import Role
from capsule_plugins.project.task import Task

_WEAK = "No good match: these are guesses. Try a name or a message from the code.\n"
_LEAST_LIKELIHOOD = 0.002
_LINKED_FILES = 2


def query(project: Project, payload: ProjectCall, budget: Budget) -> Result:
    findings = find(project, Task(f"{payload.target} {payload.query}"))
    if findings is None:
        text = "Nothing matches. Try a name or a message from the code; status counts the files that were skipped."
        return Result(text, data={"files": [], "spans": [], "route": "packet", "weak": True})
    paths = project.index.paths
    files, linked = _visible_files(project, findings, payload)
    likely, most = (
        [each for each in findings.matches if each.likelihood >= _LEAST_LIKELIHOOD],
        max(40, payload.max_tokens // 50),
    )
    matches = [each for each in likely if each.file in files][:most]
    # What `max_files` keeps out of the packet is still counted, and in the capsule.
    recoverable = matches + [each for each in likely[:most] if each.file not in files]
    warning = _WEAK if findings.is_weak else ""
    root = project.root_line(payload.root)
    mentions = _mentions(project, files, linked, findings.matches)
    ending = _footer(len(matches), len(findings.matches), len(findings.files), ANY_ID)
    if not budget.fits(root + warning + ending):
        root = ""
    # Coverage may take a third of the budget.
    while mentions and not budget.fits(root + warning + ending + "".join(mentions.values()) * 3):
        mentions.popitem()
    packet = Packet(project, budget, budget.cost(root + warning + "".join(mentions.values()) + ending), [*mentions])
    fill(packet, project, matches, findings, payload.symbol_max_chars or budget.max_chars)

    def render(capsule_id: str | None) -> str:
        shown = {piece.match.file for piece in packet.pieces}
        cut = sum(piece.is_cut for piece in packet.pieces)
        omitted = sum(not packet.shows(match) for match in recoverable) - cut
        unnamed = len((set(files) | set(linked)) - shown - mentions.keys())
        others = "".join(line for file, line in mentions.items() if file not in shown)
        return root + warning + packet.render(files) + others + _footer(cut, omitted, unnamed, capsule_id)

    while packet.pieces and not budget.fits(render(ANY_ID)):
        packet.pieces.pop()
    data = {"files": [paths[file] for file in [*files, *linked]], "weak": findings.is_weak}
    wanted = [file for file in files if any(match.file == file for match in matches)]
    may_pass = not payload.symbol_max_chars and matches == recoverable
    if may_pass and (raw := _raw(project, wanted, root + warning, len(render(ANY_ID)), budget)):
        spans = [[paths[file], 1, len(project.lines(file))] for file in wanted]
        return Result(raw, data={**data, "spans": spans, "route": "passthrough"})
    capsule_id = project.keep(_proof(project, [findings.wholes.get(each, each) for each in recoverable], packet))
    spans = [[paths[piece.match.file], *span] for piece in packet.in_order(files) for span in piece.spans]
    data |= {"spans": spans, "route": "packet", "capsule_id": capsule_id}
    return Result(render(capsule_id), data=data, capsule_id=capsule_id)


def _visible_files(project: Project, findings: Findings, payload: ProjectCall) -> tuple[list[int], dict[int, str]]:
    """Give the best matching files, and then the hubs of the best one's cone, each with its relation."""
    index, files = project.index, findings.files[: payload.max_files - min(_LINKED_FILES, payload.max_files // 5)]
    linked: dict[int, str] = {}
    for link in cone(project, files[:1], payload):
        if len(files) + len(linked) == payload.max_files:
            break
        if link.file not in files and index.roles[link.file] == Role.SOURCE and project.visible(index.paths[link.file]):
            linked.setdefault(link.file, "importer" if link.is_importer else "dependency")
    spare = [file for file in findings.files[len(files) :] if file not in linked]
    return files + spare[: payload.max_files - len(files) - len(linked)], linked


def _mentions(project: Project, files: list[int], linked: dict[int, str], matches: list[Match]) -> dict[int, str]:
    """Give the one line that each ranked file gets if none of its code is shown."""
    best = {match.file: match for match in reversed(matches)}
    paths = project.index.paths
    lines = {file: f"also {paths[file]}:{best[file].first} {best[file].name}".rstrip() + "\n" for file in files}
    return lines | {file: f"{relation} {paths[file]}\n" for file, relation in linked.items()}


def _footer(cut: int, omitted: int, unnamed: int, capsule_id: str | None) -> str:
    counts = [(cut, "cut"), (omitted, "more matches"), (unnamed, "more files")]
    notes = ", ".join(f"{count} {what}" for count, what in counts if count)
    if capsule_id is None:
        return f"[{notes}; read the lines named above]" if notes else ""
    return recovery_line(capsule_id).replace("[", f"[{notes}; " if notes else "[")


def _raw(project: Project, files: Sequence[int], preface: str, most_chars: int, budget: Budget) -> str | None:
    """Give the files themselves, if that is no longer than the packet and loses no byte to decoding."""
    text = preface
    for file in files:
        text += f"{heading(project.index.paths[file])}{project.text(file, 1, len(project.lines(file)))}\n"
        if len(text) > most_chars:
            return None
    return text if "\ufffd" not in text and budget.fits(text) else None


def _proof(project: Project, matches: list[Match], packet: Packet) -> bytes:
    """Every match whole. What the packet left out comes first, so that it is on the first page."""
    ordered = sorted(matches, key=packet.shows)
    return b"".join(project.exhibit(each.file, each.first, each.last, each.name) for each in ordered)
