"""Check that an optional part of Capsule is installed, and give the command that installs it."""

import importlib.util
import json
import os
import shlex
import subprocess
import sys
import tomllib
from collections.abc import Collection
from pathlib import Path

from capsule_core import CapsuleError

DISTRIBUTION = "capsule-evidence"
_GRAMMARS = ("c", "cpp", "go", "java", "python", "rust", "typescript")
MODULES = {
    "project": ("numpy", *(f"tree_sitter_{language}" for language in _GRAMMARS)),
    "web": ("httpx2", "lxml", "socksio", "webencodings"),
    "research": ("latex2mathml", "mdit_py_plugins", "packaging", "PIL", "pypdfium2", "textual"),
    "jq": ("jq",),
    "dask": ("distributed",),
}
"""What each extra of `pyproject.toml` makes importable."""


class MissingExtraError(CapsuleError):
    """A feature needs an extra that is not installed. The message ends in the command that installs it."""


def is_installed(extra: str) -> bool:
    """Say whether every module of *extra* can be imported."""
    return all(map(importlib.util.find_spec, MODULES[extra]))


def require(extra: str, feature: str) -> None:
    """Raise `MissingExtraError` unless *extra*, which *feature* needs, is installed."""
    if is_installed(extra):
        return
    importlib.invalidate_caches()  # A running server sees what the user has just installed.
    if not is_installed(extra):
        raise MissingExtraError(f"{feature} needs Capsule's {extra} extra. To install it: {install_command(extra)}")


def install_command(extra: str) -> str:
    """Give the shell command that adds *extra* to the environment that this process runs in."""
    receipt = Path(sys.prefix, "uv-receipt.toml")
    if receipt.is_file():
        # uv rebuilds a tool's environment from the command alone, so it names all that is there now.
        wanted = tomllib.loads(receipt.read_text(encoding="utf-8"))["tool"]["requirements"]
        words = ["uv", "tool", "install"]
        for each in wanted:
            own = each["name"] == DISTRIBUTION
            *editable, requirement = _requirement(each["name"], {*each.get("extras", ()), *([extra] if own else [])})
            if each is wanted[0]:
                words += [*editable, requirement]
            else:
                words += ["--with-editable" if editable else "--with", requirement]
    elif importlib.util.find_spec("pip"):
        words = [sys.executable, "-m", "pip", "install", *_requirement(DISTRIBUTION, [extra])]
    else:
        words = ["uv", "pip", "install", "--python", sys.executable, *_requirement(DISTRIBUTION, [extra])]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _requirement(name: str, extras: Collection[str]) -> list[str]:
    """Give the installer's arguments for a distribution, from where it was installed (PEP 610)."""
    from importlib import metadata
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    suffix = f"[{','.join(sorted(extras))}]" if extras else ""
    origin = json.loads(metadata.distribution(name).read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    if repository := origin.get("vcs_info"):
        return [f"{name}{suffix} @ {repository['vcs']}+{url}@{repository['commit_id']}"]
    if url and not url.startswith("file:"):
        return [f"{name}{suffix} @ {url}"]
    if url and (path := Path(url2pathname(urlsplit(url).path))).exists():
        return ["--editable", f"{path}{suffix}"] if origin.get("dir_info", {}).get("editable") else [f"{path}{suffix}"]
    # With no source left, the installer takes the extra's list from the installed copy.
    return [f"{name}{suffix}=={metadata.version(name)}"]
