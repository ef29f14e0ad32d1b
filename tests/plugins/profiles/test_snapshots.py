"""The view of each recording, kept as a file so that a change shows in review.

After a change that is meant, update the files and read their diff:

    UPDATE_SNAPSHOTS=1 pytest tests/plugins/profiles/test_snapshots.py
"""

import os
from pathlib import Path

import pytest

RECORDINGS = Path(__file__).with_name("recordings")
SNAPSHOTS = Path(__file__).with_name("snapshots")
UPDATE = bool(os.environ.get("UPDATE_SNAPSHOTS"))


@pytest.mark.parametrize("recording", sorted(RECORDINGS.iterdir()), ids=lambda path: path.stem)
def test_the_view_of_a_recording_is_its_snapshot(engine, recording):
    view = engine.reduce(recording.read_bytes(), command="make check", exit_code=1)
    snapshot = SNAPSHOTS / recording.name
    if UPDATE:
        snapshot.write_bytes(view.text.encode())
    assert view.text == snapshot.read_bytes().decode()


def test_every_snapshot_has_a_recording():
    assert {path.name for path in SNAPSHOTS.iterdir()} == {path.name for path in RECORDINGS.iterdir()}
