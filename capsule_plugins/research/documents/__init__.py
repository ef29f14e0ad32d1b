"""Read what people and agents wrote, with errors that name the file, the line and the key."""

from capsule_plugins.research.documents.json_file import read_json, read_results
from capsule_plugins.research.documents.python_file import parse_python, python_nodes
from capsule_plugins.research.documents.text import MAX_TEXT_BYTES, read_bytes, read_prose
from capsule_plugins.research.documents.toml_file import Toml

__all__ = [
    "MAX_TEXT_BYTES",
    "Toml",
    "parse_python",
    "python_nodes",
    "read_bytes",
    "read_json",
    "read_prose",
    "read_results",
]
