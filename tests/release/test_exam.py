"""The exam's blinding and scoring."""

import json
import subprocess
import sys
from pathlib import Path

EXAM = Path(__file__).parents[2] / "bench/exam.py"


def test_marks_given_blind_come_back_to_their_arms(tmp_path):
    def write(name, value):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(value))

    def run(command):
        return subprocess.run([sys.executable, EXAM, command, tmp_path], capture_output=True, check=True).stdout

    points = {f"p{number}": {"session": f"s{number}", "host": "any"} for number in range(30)}
    question = {"kind": "decision", "question": "Why?", "answer": "REFERENCE"}
    write("points.json", points)
    for name in points:
        write(f"writer/{name}/questions.json", {"constraints": [], "next_step": "Go on.", "questions": [question] * 3})
        write(f"writer/{name}/recording.txt", "")
        write(f"full/{name}/answers.json", dict.fromkeys(["q1", "q2", "q3", "q4"], "right"))
        write(f"fold/{name}/answers.json", {"q1": "wrong", "q2": "right", "q3": "right", "q4": "right"})
    run("deal")
    assert "REFERENCE" not in (tmp_path / "fold/p0/questions.json").read_text()
    run("blind")
    labels = set()
    for name in points:
        marks = {}
        for key, row in json.loads((tmp_path / f"marker/{name}/sheet.json").read_text())["questions"].items():
            wrong = [label for label in "AB" if row[label] == "wrong"]
            marks[key] = {label: int(label not in wrong) for label in "AB"} | {"breaks": wrong}
            labels.update(wrong)
        write(f"marker/{name}/marks.json", marks)
    report = json.loads(run("score"))
    assert labels == {"A", "B"}
    assert report["all"] == {"questions": 120, "full": 100, "fold": 75, "difference": -25, "low": -25, "high": -25}
    assert (report["broken constraints"], report["passed"]) == ({"full": 0, "fold": 30}, False)
