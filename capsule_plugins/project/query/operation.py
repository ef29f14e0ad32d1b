"""The `query` operation: rank, then pack."""

from collections.abc import Sequence

from capsule_core import Result
from capsule_core.plugin import recovery_line
from capsule_plugins.project.index.roles import Role
from capsule_plugins.project.payload import ProjectCall
from capsule_plugins.project.project import Project
from capsule_plugins.project.query.budget import ANY_ID, Budget, Cost
from capsule_plugins.project.query.excerpts import Match
from capsule_plugins.project.query.neighbours import neighbours
from capsule_plugins.project.query.packet import Packet, heading, pack
from capsule_plugins.project.query.ranking import Results, find
from capsule_plugins.project.query.task import Task

_WEAK = "No good match: these are guesses. Try a name or a message from the code.\n"
_NOTHING = "Nothing matches. Try a name or a message from the code; status counts the files that were skipped."
_LEAST_LIKELIHOOD = 0.002
_LINKED_FILES = 2
_WORTH_A_MENTION = 0.1


def query(project: Project, payload: ProjectCall, budget: Budget) -> Result:
    """Give the code that matches the task best, within the budget."""
    results = find(project, Task(f"{payload.target} {payload.query}"))
    if results is None:
        return Result(_NOTHING, data={"files": [], "spans": [], "route": "packet", "weak": True})
    files, linked = _visible_files(project, results, payload)
    matches, beyond = _likely_matches(results, files, payload)
    wanted_mentions = _mentions(project, files, linked, results, payload)
    preface, mentions, reserved = _frame(project, results, wanted_mentions, payload, budget)
    packet = Packet(project, budget, reserved, mentions)
    pack(packet, project, matches, results, payload.symbol_max_chars or budget.max_chars)
    wanted_first = [*results.named, *matches]

    def render(capsule_id: str | None) -> str:
        shown = {piece.match.file for piece in packet.pieces}
        cut = sum(piece.is_cut for piece in packet.pieces)
        omitted = sum(not packet.shows(match) for match in matches + beyond) - cut
        unnamed = len(wanted_mentions.keys() - shown - mentions.keys())
        code = packet.render(packet.in_order(files, wanted_first))
        others = "".join(line for file, line in mentions.items() if file not in shown)
        return preface + code + others + _footer(cut, omitted, unnamed, capsule_id)

    while packet.pieces and not budget.fits(render(ANY_ID)):
        packet.pieces.pop()
    paths = project.index.paths
    data = {"files": [paths[file] for file in [*files, *linked]], "weak": results.is_weak}
    matching = [file for file in files if any(match.file == file for match in matches)]
    may_pass = not payload.symbol_max_chars and not beyond
    if may_pass and (raw := _raw(project, matching, preface, len(render(ANY_ID)), budget)):
        spans = [[paths[file], 1, len(project.lines(file))] for file in matching]
        return Result(raw, data={**data, "spans": spans, "route": "passthrough"})
    capsule_id = project.keep(_proof(project, [results.wholes.get(each, each) for each in matches + beyond], packet))
    spans = [[paths[piece.match.file], *span] for piece in packet.in_order(files, wanted_first) for span in piece.spans]
    data |= {"spans": spans, "route": "packet", "capsule_id": capsule_id}
    return Result(render(capsule_id), data=data, capsule_id=capsule_id)


def _likely_matches(results: Results, files: list[int], payload: ProjectCall) -> tuple[list[Match], list[Match]]:
    """Give those in *files*, and those that `max_files` keeps out of the packet but not out of the capsule."""
    likely = [each for each in results.matches if each.likelihood >= _LEAST_LIKELIHOOD]
    most = max(40, payload.max_tokens // 50)
    beyond = [each for each in likely[:most] if each.file not in files]
    return [each for each in likely if each.file in files][:most], beyond


def _frame(
    project: Project, results: Results, mentions: dict[int, str], payload: ProjectCall, budget: Budget
) -> tuple[str, dict[int, str], Cost]:
    """Give the preface, the *mentions* that fit in a third of the budget, and the cost of preface and footer."""
    warning = _WEAK if results.is_weak else ""
    longest_footer = _footer(len(results.matches), len(results.matches), len(results.files), ANY_ID)
    preface = project.root_line(payload.root) + warning
    if not budget.fits(preface + longest_footer):
        preface = warning
    kept = dict(mentions)
    while kept and not budget.fits(preface + "".join(kept.values()) * 3 + longest_footer):
        kept.popitem()
    return preface, kept, budget.cost(preface + longest_footer)


def _visible_files(project: Project, results: Results, payload: ProjectCall) -> tuple[list[int], dict[int, str]]:
    """Give the best matching files, and then the best one's most connected neighbours, each with its relation."""
    index, files = project.index, results.files[: payload.max_files - min(_LINKED_FILES, payload.max_files // 5)]
    linked: dict[int, str] = {}
    for link in neighbours(project, files[:1], payload):
        if len(files) + len(linked) == payload.max_files:
            break
        if link.file not in files and index.roles[link.file] == Role.SOURCE and project.visible(index.paths[link.file]):
            linked.setdefault(link.file, "importer" if link.is_importer else "dependency")
    spare = [file for file in results.files[len(files) :] if file not in linked]
    return files + spare[: payload.max_files - len(files) - len(linked)], linked


def _mentions(
    project: Project, files: list[int], linked: dict[int, str], results: Results, payload: ProjectCall
) -> dict[int, str]:
    """Give the line that a file gets if none of its code is shown. Past half of `max_files`, it has to be likely."""
    best = {match.file: match for match in reversed(results.matches)}
    paths = project.index.paths
    named = [
        file for n, file in enumerate(files) if 2 * n < payload.max_files or best[file].likelihood >= _WORTH_A_MENTION
    ]
    lines = {file: f"also {paths[file]}:{best[file].first} {best[file].name}".rstrip() + "\n" for file in named}
    return lines | {file: f"{relation} {paths[file]}\n" for file, relation in linked.items()}


def _footer(cut: int, omitted: int, unnamed: int, capsule_id: str | None) -> str:
    counts = [(cut, "cut", "cut"), (omitted, "more match", "more matches"), (unnamed, "more file", "more files")]
    notes = ", ".join(f"{count} {one if count == 1 else many}" for count, one, many in counts if count)
    if capsule_id is None:
        return f"[{notes}; read the lines named above]" if notes else ""
    return f"[{notes}; capsule expand {capsule_id}]" if notes else recovery_line(capsule_id)


def _raw(project: Project, files: Sequence[int], preface: str, most_chars: int, budget: Budget) -> str | None:
    """Give the files themselves, if that is no longer than the packet and loses no byte to decoding."""
    text = preface
    for file in files:
        if not project.is_showable(file, 1, len(project.lines(file))):
            return None
        text += f"{heading(project.index.paths[file])}{project.text(file, 1, len(project.lines(file)))}\n"
        if len(text) > most_chars:
            return None
    return text if "\ufffd" not in text and budget.fits(text) else None


def _proof(project: Project, matches: list[Match], packet: Packet) -> bytes:
    """Give every match whole. What the packet left out comes first, so that it is on the first page."""
    ordered = sorted(matches, key=packet.shows)
    return b"".join(project.exhibit(each.file, each.first, each.last, each.name) for each in ordered)
