"""The one tool that these agents have of their own."""

from pathlib import Path

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}


def read_file(path: str) -> str:
    """Give the numbered lines of a file in the current folder."""
    if not (file := Path(path).resolve()).is_relative_to(Path.cwd()) or not file.is_file():
        return f"There is no file {path} in this folder."
    lines = file.read_text(encoding="utf-8", errors="replace").splitlines()
    return "".join(f"{number}\t{line}\n" for number, line in enumerate(lines, 1))
