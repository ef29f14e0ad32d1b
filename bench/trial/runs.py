"""A run's files, through which the relay, the player's commands and the report talk to each other.

FOLDER/runs/RUN holds what the host works in. FOLDER/records/RUN holds what the player must not see:
run.json, then request-N.json and reply-N.json in turn, end.json and score.json.
"""

import json
import secrets
from dataclasses import dataclass
from pathlib import Path

from bench.trial import TrialError
from bench.trial.conversation import Block, Json, blocks_of
from bench.trial.tasks import Task

MAX_REQUESTS = 40


@dataclass(frozen=True)
class Run:
    trial: Path
    name: str

    @classmethod
    def create(cls, trial: Path, settings: Json) -> "Run":
        run = cls(trial, secrets.token_hex(3))
        run.records.mkdir(parents=True)
        run.write("run", settings)
        return run

    @classmethod
    def named(cls, trial: Path, name: str) -> "Run":
        if not (run := cls(trial, name)).has("run"):
            raise TrialError(f"There is no run named {name}.")
        return run

    @classmethod
    def of_rounds(cls, trial: Path, rounds: list[str]) -> list["Run"]:
        runs = [cls(trial, path.parent.name) for path in trial.glob("records/*/run.json")]
        known = {run.settings["round"] for run in runs}
        if unknown := set(rounds) - known:
            raise TrialError(f"There is no round {min(unknown)}. The rounds are: {', '.join(sorted(known))}.")
        chosen = (run for run in runs if run.settings["round"] in rounds)
        return sorted(chosen, key=lambda run: (run.settings["task"], run.arm, run.name))

    @property
    def records(self) -> Path:
        return self.trial / "records" / self.name

    @property
    def root(self) -> Path:
        return self.trial / "runs" / self.name

    @property
    def settings(self) -> Json:
        return self.read("run")

    @property
    def arm(self) -> str:
        return "with" if self.settings["capsule"] else "without"

    @property
    def task(self) -> Task:
        return Task.load(self.trial / "tasks" / self.settings["task"])

    @property
    def state(self) -> str:
        """One of `new` and `playing`, or how it ended: `answered`, `capped`, `abandoned` or `broken`."""
        if self.has("end"):
            return self.read("end")["state"]
        return "playing" if self.root.exists() else "new"

    def count(self, kind: str) -> int:
        return len(list(self.records.glob(f"{kind}-*.json")))

    def blocks(self, number: int) -> list[Block]:
        """What the model is shown in the request with this number. The first is 1, and 0 is empty."""
        return blocks_of(self.read(f"request-{number}")) if number else []

    def replies(self) -> list[Json]:
        return [self.read(f"reply-{number + 1}") for number in range(self.count("reply"))]

    def has(self, record: str) -> bool:
        return (self.records / f"{record}.json").exists()

    def read(self, record: str) -> Json:
        return json.loads((self.records / f"{record}.json").read_text())

    def write(self, record: str, content: Json) -> None:
        """Write a record whole, since another process waits for it to appear."""
        draft = self.records / f"{record}.draft"
        draft.write_text(json.dumps(content))
        draft.replace(draft.with_suffix(".json"))
