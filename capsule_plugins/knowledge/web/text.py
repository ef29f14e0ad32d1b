"""Turn a body into the text that a model reads."""

import json
import re
from pathlib import PurePosixPath
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

import webencodings

from capsule_plugins.knowledge.index.records import valid
from capsule_plugins.knowledge.web.markdown import to_markdown

Form = Literal["markdown", "json", "text", "source", "binary"]
_CHARSET = r"""(?i)charset\s*=\s*["']?([\w.:-]{1,40})"""
_BINARY = re.compile(r"(?:image/(?!svg)|audio/|video/|font/|application/(?:pdf|zip|gzip|wasm))")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s",]+|,')
_JSON_LINE_CHARS = 200


class Layout(NamedTuple):
    form: Form
    raw: str
    """The body, decoded."""
    tight: str


def lay_out(body: bytes, content_type: str, url: str) -> Layout:
    """Decode a body, and give the tightest form that suits its type."""
    media = content_type.partition(";")[0].strip().lower()
    is_html = "html" in media or (not media and body.lstrip()[:5].lower() in (b"<!doc", b"<html"))
    declared = re.search(_CHARSET, content_type + (f" {body[:2048].decode('latin-1')}" if is_html else ""))
    raw, _ = webencodings.decode(body, webencodings.lookup(declared[1] if declared else "") or webencodings.UTF8)
    if _BINARY.match(media) or "\0" in raw[:8000]:
        return Layout("binary", "", "")
    if is_html and (markdown := to_markdown(raw, url)) is not None:
        return Layout("markdown", raw, markdown)
    suffix = PurePosixPath(urlsplit(url).path).suffix.lower()
    if ("json" in media or suffix in ("", ".json")) and (tight := _tight_json(raw)):
        return Layout("json", raw, tight)
    # In a program or a patch, every space and every line's number may matter.
    if media == "text/plain" and suffix in ("", ".txt", ".text", ".log") and not re.search(r"(?m)^@@ -\d|\A#!", raw):
        return Layout("text", raw, re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, raw.split("\n")))).strip("\n"))
    return Layout("text" if "markdown" in media or suffix in (".md", ".rst") else "source", raw, raw)


def _tight_json(text: str) -> str | None:
    """Work on the tokens, since parsing and writing again would change long numbers and drop repeated keys."""
    try:
        if not isinstance(json.loads(text, parse_int=str), (dict, list)):
            return None
    except (ValueError, RecursionError):
        return None
    pieces: list[str] = []
    length = 0
    for token in _JSON_TOKEN.findall(text):
        if "\\u" in token and valid(plain := json.dumps(json.loads(token), ensure_ascii=False)) == plain:
            token = plain
        length += len(token)
        # Lines of a moderate length can be searched and expanded one by one.
        if token == "," and length > _JSON_LINE_CHARS * (1 if pieces[-1][-1] in "}]" else 3):
            token, length = ",\n", 0
        pieces.append(token)
    return "".join(pieces)
