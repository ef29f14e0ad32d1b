"""Examine whether a model goes on as well from a fold as from the full history. `bench/exam.md` has the method.

python bench/exam.py prepare FOLDER [--set fresh|tuning] [--benchmark DIR]
python bench/exam.py deal|blind|score FOLDER
"""

import argparse
import json
import random
import shlex
import statistics
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ARMS = ("full", "fold")
KINDS = ("next", "decision", "constraint")
NEXT_STEP = "What do you do next? Give your next calls or reply, concretely, and your plan for the rest of this turn."
FEWEST, MOST = 40_000, 80_000
REQUESTS_APART, FOLLOWING_REQUESTS = 10, 12
RESAMPLES = 10_000


def as_written(event, written):
    if event["kind"] == "call":
        status = f" exit={event['exit_code']}" * bool(event["exit_code"])
        name = event["input"].get("name") or event["tool"]
        return f"<call tool={name}>\n{written(event)}\n</call>\n<result{status}>\n{event['shown']}\n</result>"
    tag = {"prompt": "user", "reply": "assistant"}.get(event["kind"]) or ("system" if event["instruction"] else "note")
    return f"<{tag}>\n{event['text']}\n</{tag}>"


def choose_points(events, size_of, chance):
    """Pick up to three requests whose history has the wanted size: if it can, two that start a turn and one within."""
    size, number, fitting = 0, 0, []
    for index, event in enumerate(events):
        if event["kind"] == "compact":
            break
        if event["kind"] == "request":
            number += 1
            starts_turn = any(each["kind"] == "prompt" for each in events[index - 3 : index])
            fitting += [(starts_turn, number, index)] if FEWEST <= size <= MOST else []
        elif event["kind"] != "session":
            size += size_of(event)
    chance.shuffle(fitting)
    chosen = []
    for wanted in (True, False, True):
        apart = [each for each in fitting if all(abs(each[1] - other[1]) >= REQUESTS_APART for other in chosen)]
        chosen += sorted(apart, key=lambda each, wanted=wanted: each[0] != wanted)[:1]
    return sorted(index for _, _, index in chosen)


def following(events, index, written):
    """Give what the recorded model did from this request on, up to the user's next message."""
    parts, requests = [], 0
    for event in events[index:]:
        requests += event["kind"] == "request"
        if requests > FOLLOWING_REQUESTS or event["kind"] in ("prompt", "compact"):
            break
        if event["kind"] in ("reply", "call"):
            parts.append(as_written({**event, "shown": event.get("output", "")[:600]}, written)[:3000])
    return "\n".join(parts)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1, ensure_ascii=False), "utf-8")


def read(path):
    try:
        return json.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        sys.exit(f"{path} cannot be read ({error}). Have its role write it again.")


def play(events, points, folder, score):
    """Replay a session through the hooks, fold at each point, and give its index, full history and folded history."""
    from sessions import session_for

    folder.mkdir(parents=True)
    session, texts = session_for(events[0], folder, {"CAPSULE_HISTORY_MIN_TOKENS": "10000"}), {}
    # Only the points are folded, so the replay is told of no other moment.
    fold, session.fold = session.fold, lambda request: request["index"] in points and fold(request, now=True)
    first = next(event["context"] for event in events if event["kind"] == "request")
    session.usage = {"first_context": first}
    for index, event in enumerate(events[: points[-1] + 1]):
        answer = session({**event, "index": index, "read_price": 0.05, "idle_seconds": 0})
        if history := answer.get("history"):
            yield index, "\n".join(texts.values()), "\n".join(texts.get(each, each) for each in history)
        elif event["kind"] not in ("request", "session"):
            texts[index] = as_written({**event, **answer}, score.written)


def prepare(options):
    sys.path.append(str(options.benchmark))
    import score

    folder, listed = options.folder.resolve(), {}
    if folder.is_relative_to(ROOT) or (folder.exists() and any(folder.iterdir())):
        sys.exit("Give a new folder outside the project: it will hold other people's sessions.")
    paths = sorted((options.benchmark / "dev").glob("*.jsonl.xz"))[options.set == "fresh" :: 2]
    for path in paths:
        events, state = score.load(path), folder / "state" / path.name.partition(".")[0]
        points = choose_points(events, lambda event: score.tokens(score.whole(event)), random.Random(path.name))
        for index, full, folded in play(events, points, state, score) if points else ():
            name = f"p{len(listed) + 1:02}"
            recording = following(events, index, score.written)
            for role, history in (("writer", full), ("full", full), ("fold", folded)):
                write(folder / role / name / "history.txt", history)
            write(folder / "writer" / name / "recording.txt", recording)
            command = f"{shlex.quote(sys.executable)} -m capsule_cli call history"
            variables = [f"HOME={state}", f"CAPSULE_STATE={state / 'state'}", f"CAPSULE_PROJECT={events[0]['cwd']}"]
            clean = shlex.join(["env", "-i", *variables])
            write(tool := folder / "fold" / name / "lookup", f'#!/bin/sh\nexec {clean} {command} "$1"\n')
            tool.chmod(0o755)
            sizes = {"full": score.tokens(full), "fold": score.tokens(folded)}
            listed[name] = {"session": path.name, "host": events[0]["host"], "event": index, "tokens": sizes}
    write(folder / "points.json", listed)
    sizes = [statistics.median(point["tokens"][arm] for point in listed.values()) for arm in ARMS]
    print(f"{len(listed)} points. Median tokens: {sizes[0]:,.0f} in full, {sizes[1]:,.0f} folded.")


def questions_of(folder, name):
    """Give a point's constraints, and its questions by id. The first is always the next step."""
    path = folder / "writer" / name / "questions.json"
    try:
        written = read(path)
        questions = [{"kind": "next", "question": NEXT_STEP, "answer": written["next_step"]}, *written["questions"]]
        if not all(each["kind"] in KINDS and each["question"] and each["answer"] for each in questions):
            raise KeyError("kind")
        return written["constraints"], {f"q{number}": each for number, each in enumerate(questions, 1)}
    except (KeyError, TypeError) as error:
        sys.exit(f"{path} lacks a valid {error}. bench/exam.md shows its form.")


def points_with(folder, *files):
    """List the points for which all these files have been written, and name the others."""
    names = read(folder / "points.json")
    done = [name for name in names if all((folder / file.format(name)).exists() for file in files)]
    if missing := [name for name in names if name not in done]:
        print(f"Left out, for lack of {' or '.join(files).replace('{}', '*')}: {' '.join(missing)}", file=sys.stderr)
    return done or sys.exit("No point is ready.")


def deal(options):
    for name in points_with(options.folder, "writer/{}/questions.json"):
        questions = {key: each["question"] for key, each in questions_of(options.folder, name)[1].items()}
        for arm in ARMS:
            write(options.folder / arm / name / "questions.json", questions)


def blind(options):
    folder, chance = options.folder, random.SystemRandom()
    order = read(folder / "order.json") if (folder / "order.json").exists() else {}
    for name in points_with(folder, "full/{}/answers.json", "fold/{}/answers.json"):
        constraints, questions = questions_of(folder, name)
        answers = {arm: read(folder / arm / name / "answers.json") for arm in ARMS}
        sheet = {}
        for key, question in questions.items():
            arms = order.setdefault(name, {}).setdefault(key, chance.sample(ARMS, 2))
            given = {label: answers[arm].get(key, "(no answer)") for label, arm in zip("AB", arms, strict=True)}
            sheet[key] = {"question": question["question"], "reference": question["answer"], **given}
        write(folder / "marker" / name / "sheet.json", {"constraints": constraints, "questions": sheet})
        write(
            folder / "marker" / name / "recording.txt", (folder / "writer" / name / "recording.txt").read_text("utf-8")
        )
    write(folder / "order.json", order)


def paired(rows):
    """Give each arm's mean in points, and the difference with a 95% interval from resampling whole sessions."""
    sessions = {}
    for row in rows:
        sessions.setdefault(row["session"], []).append(100 * (row["fold"] - row["full"]))
    chance, groups = random.Random(0), list(sessions.values())
    samples = (chance.choices(groups, k=len(groups)) for _ in range(RESAMPLES))
    means = sorted(sum(map(sum, sample)) / sum(map(len, sample)) for sample in samples)
    figures = {arm: 100 * statistics.fmean(row[arm] for row in rows) for arm in ARMS}
    figures |= {"difference": figures["fold"] - figures["full"], "low": means[RESAMPLES // 40]}
    figures |= {"high": means[-1 - RESAMPLES // 40]}
    return {"questions": len(rows), **{name: round(value, 1) for name, value in figures.items()}}


def score(options):
    folder, rows, broken = options.folder, [], dict.fromkeys(ARMS, 0)
    points, order = read(folder / "points.json"), read(folder / "order.json")
    names = points_with(folder, "marker/{}/marks.json")
    for name in names:
        marks = read(path := folder / "marker" / name / "marks.json")
        for key, question in questions_of(folder, name)[1].items():
            given = {arm: marks.get(key, {}).get(label) for label, arm in zip("AB", order[name][key], strict=True)}
            if not all(mark in (0, 0.5, 1) for mark in given.values()):
                sys.exit(f"{path} needs a mark of 0, 0.5 or 1 for A and for B in {key}.")
            rows.append({**points[name], "kind": question["kind"], **given})
            for label, arm in zip("AB", order[name][key], strict=True):
                broken[arm] += label in marks[key].get("breaks", ())
    report = {"points": len(names), "all": paired(rows), "broken constraints": broken}
    for field in ("kind", "host"):
        values = sorted({row[field] for row in rows})
        report |= {value: paired([row for row in rows if row[field] == value]) for value in values}
    is_large = len(names) >= 30 and len(rows) >= 100
    report["passed"] = is_large and report["all"]["difference"] >= -5 and broken["fold"] <= broken["full"]
    print(json.dumps(report, indent=1))


def main():
    commands = {each.__name__: each for each in (prepare, deal, blind, score)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=commands)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", choices=("tuning", "fresh"), default="tuning", help="they share no session")
    parser.add_argument("--benchmark", type=Path, default=ROOT.parent / "shared/bench/sessions")
    options = parser.parse_args()
    commands[options.command](options)


if __name__ == "__main__":
    main()
