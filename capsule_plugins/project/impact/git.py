"""Ask git what has changed since the last commit, without running any program that the repository names."""

import hashlib
import io
import os
import subprocess
from pathlib import Path

from capsule_core import PayloadError
from capsule_plugins.kit.roots import repository_root

_WAY_OUT = "Name what changed, as in `capsule tests PATH:NAME`."
_NO_BLOB = ("000000", "120000", "160000")
"""The modes of what was not there, of a link and of a submodule."""


def is_blob(file: Path, blob: str) -> bool:
    """Say whether a file has exactly the bytes that git knows by this id."""
    digest = hashlib.new("sha1" if len(blob) == 40 else "sha256", usedforsecurity=False)
    try:
        with file.open("rb") as stream:
            digest.update(b"blob %d\0" % file.stat().st_size)
            return bool(blob) and hashlib.file_digest(stream, lambda: digest).hexdigest() == blob
    except OSError:
        return False


class Repository:
    """The git repository around a folder. Paths are relative to that folder."""

    def __init__(self, root: Path) -> None:
        if repository_root(root) is None:
            raise PayloadError(f"{root} is not in a git repository, so its changes are not known. {_WAY_OUT}")
        self._root = root
        # Git runs the file monitor, a filter for a file that it has to hash, and a transport for a missing object.
        self._settings = {"core.fsmonitor": ""}
        for key in self._names("config", "-z", "--name-only", "--get-regexp", r"^filter\.", may_fail=True):
            self._settings[key] = ""

    def changed(self) -> dict[str, str]:
        """Give the files that may differ from the last commit, each with the id of its old text if it had any."""
        if not self._run("rev-parse", "--quiet", "--verify", "HEAD", may_fail=True):
            return dict.fromkeys(self._names("ls-files", "-z", "--cached", "--others", "--exclude-standard"), "")
        found = dict.fromkeys(self._names("ls-files", "-z", "--others", "--exclude-standard"), "")
        fields = self._names("diff-index", "-z", "--relative", "--no-renames", "--ignore-submodules", "HEAD", "--")
        for status, path in zip(fields[::2], fields[1::2], strict=True):
            mode, _, blob, *_ = status.removeprefix(":").split()
            found[path] = "" if mode in _NO_BLOB else blob
        return found

    def texts(self, blobs: list[str]) -> dict[str, bytes]:
        """Give the bytes of those blobs that are at hand."""
        asked = "".join(f"{blob}\n" for blob in blobs if blob).encode()
        stream, found = io.BytesIO(self._run("cat-file", "--batch", stdin=asked, may_fail=True)), {}
        while heading := stream.readline().split():
            if heading[-1].isdigit():
                found[heading[0].decode()] = stream.read(int(heading[-1]) + 1)[:-1]
        return found

    def _names(self, *arguments: str, may_fail: bool = False) -> list[str]:
        return os.fsdecode(self._run(*arguments, may_fail=may_fail)).split("\0")[:-1]

    def _run(self, *arguments: str, stdin: bytes = b"", may_fail: bool = False) -> bytes:
        environ = {**os.environ, "GIT_ALLOW_PROTOCOL": "none", "GIT_OPTIONAL_LOCKS": "0", "CAPSULE_NOTHING": ""}
        # Unlike `-c`, this takes a key that holds an equals sign.
        overrides = [f"--config-env={key}=CAPSULE_NOTHING" for key in self._settings]
        try:
            done = subprocess.run(
                ["git", *overrides, "-C", str(self._root), *arguments],
                input=stdin,
                env=environ,
                capture_output=True,
                timeout=60,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise PayloadError(f"git cannot be run ({error}). {_WAY_OUT}") from None
        if done.returncode and not may_fail:
            complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise PayloadError(f"git cannot list the changes ({complaint}). {_WAY_OUT}")
        return done.stdout
