"""The player's commands. Nothing that they say of their own names Capsule or the arm."""

import subprocess
import sys
import time
from pathlib import Path

from bench.trial import TrialError
from bench.trial.conversation import REPLY_FORMAT, news, parse_reply
from bench.trial.runs import MAX_REQUESTS, Run

PAGE_CHARACTERS = 28_500
"""With the lines around it, a page stays under the 30,000 characters at which a player's shell cuts."""
WAIT_SECONDS = 540
_ENDINGS = {
    "answered": "The session is over.",
    "capped": f"The session is over: it has reached its limit of {MAX_REQUESTS} requests.",
    "abandoned": "The session is over: no reply came in time.",
    "broken": "The session is over: it broke down. Report that.",
}


def play(trial: Path, words: list[str]) -> str:
    match words:
        case [name, "start"]:
            return _start(Run.named(trial, name))
        case [name, "page", number] if number.isdecimal():
            return _page(Run.named(trial, name), int(number))
        case [name, "reply"]:
            return _reply(Run.named(trial, name), sys.stdin.read())
    raise TrialError(f"Usage: {trial}/play RUN start | page N | reply")


def _command(run: Run) -> str:
    return f"{run.trial}/play {run.name}"


def _start(run: Run) -> str:
    if run.state == "new":
        run.root.mkdir(parents=True)
        with (run.records / "relay.log").open("w") as log:
            subprocess.Popen(
                [sys.executable, Path(__file__).parent, run.trial, "serve", run.name],
                env={"PATH": "/usr/bin:/bin"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
    return _page(run, 1)


def _pages(run: Run, request: int) -> list[str]:
    text, pages = news(run.blocks(request - 1), run.blocks(request)), []
    if request == 1:
        text += "\n======== how to reply ========\n" + REPLY_FORMAT.format(command=_command(run))
    while len(text) > PAGE_CHARACTERS:
        cut = text.rfind("\n", PAGE_CHARACTERS // 2, PAGE_CHARACTERS) + 1 or PAGE_CHARACTERS
        pages.append(text[:cut])
        text = text[cut:]
    return [*pages, text]


def _page(run: Run, number: int) -> str:
    if run.state == "new":
        raise TrialError(f"The session has not begun. Run `{_command(run)} start`.")
    request, deadline = run.count("reply") + 1, time.monotonic() + WAIT_SECONDS
    while run.state == "playing" and not run.has(f"request-{request}"):
        if time.monotonic() > deadline:
            return f"[The calls are still running. Wait for them with `{_command(run)} page 1`.]"
        time.sleep(0.1)
    if run.state != "playing":
        return f"[{_ENDINGS[run.state]}]"
    pages = _pages(run, request)
    if not 1 <= number <= len(pages):
        raise TrialError(f"There is no page {number}: this request has {len(pages)}.")
    run.write(f"seen-{request}-{number}", {})
    if number < len(pages):
        return f"{pages[number - 1]}\n[Page {number} of {len(pages)}. Read on: {_command(run)} page {number + 1}]"
    return f"{pages[-1]}\n[Your turn.]"


def _reply(run: Run, typed: str) -> str:
    if run.state != "playing":
        return _page(run, 1)
    request = run.count("reply") + 1
    count = len(_pages(run, request)) if run.has(f"request-{request}") else 1
    if unread := [page for page in range(1, count + 1) if not run.has(f"seen-{request}-{page}")]:
        raise TrialError(f"Nothing was sent. First read `{_command(run)} page {unread[0]}`.")
    try:
        reply = parse_reply(typed, run.read(f"request-{request}"))
    except TrialError as error:
        raise TrialError(f"Nothing was sent. {error}\n\n{REPLY_FORMAT.format(command=_command(run))}") from None
    run.write(f"reply-{request}", reply)
    return _page(run, 1)
