"""Give a fresh model real tasks in the real Claude Code, with Capsule and without, and count what it needs.

    python bench/trial FOLDER prepare [TASK...]
    python bench/trial FOLDER create ROUND --set tune [--capsule VENV/bin/capsule] [--task TASK...]
    FOLDER/play RUN start | page N | reply
    python bench/trial FOLDER score ROUND...
    python bench/trial FOLDER report ROUND...
    python bench/trial FOLDER transcript RUN

The model is a *player*: any agent with a shell. A relay stands in for the API, shows the player each request of the
host, and sends the player's reply back as the model's. `create` makes one run for each task, with that Capsule
installed or, without `--capsule`, with none. A report pairs the two kinds of run by task, over the rounds it is given.
Needs Linux, git, and `claude` on PATH.

A task is a real commit, described by FOLDER/tasks/TASK/task.toml:

    repository = "/clones/shop"     # A local clone. The player gets the commit's parent, with no history.
    commit = "1a2b3c4"
    kind = "bug"
    set = "tune"
    statement = "The total of an empty cart is..."
    tests = ["tests/*"]             # Files that are taken from the commit before scoring. `*` also matches `/`.
    check = "pytest --junitxml=$REPORT"     # A shell command that writes JUnit XML to $REPORT.
    path = ["/venvs/shop/bin"]      # Optional: put before the system's folders on PATH.
    env = {PROJECT_SRC = "{project}/src"}   # Optional.
    links = {node_modules = "/modules/shop/node_modules"}   # Optional: links to make in the project.

`prepare` runs the check before the commit and twice after it, and refuses a task in which no test turns green.
A run has solved its task if every test passes that passes with the real commit.
"""


class TrialError(Exception):
    """Something that the person or player at the command line can put right."""
