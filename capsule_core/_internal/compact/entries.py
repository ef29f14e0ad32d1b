"""What `Engine.compact` needs to know of a message, and of the format that it is in."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

TEXT_BLOCKS = ("text", "input_text", "output_text")


class Call(NamedTuple):
    """A call of a tool, as the model wrote it."""

    call_id: str
    name: str
    arguments: object
    """A mapping, its JSON, or free text."""


class Output(NamedTuple):
    """A tool's result."""

    call_id: str
    texts: Sequence[str]
    """Each of its texts. An image has none."""
    failed: bool = False


class Entry(NamedTuple):
    """One message as a format reads it."""

    role: Literal["user", "instruction", "assistant", "tool"]
    """`tool` holds results alone. A message with results and something else is the `user`'s."""
    text: str = ""
    calls: Sequence[Call] = ()
    outputs: Sequence[Output] = ()
    keep: bool = False
    """It holds what text cannot give back, such as an image or an unknown block, so no fold removes it."""
    marked: bool = False
    """It has a cache mark. No fold removes it either, but marks may move from one request to the next."""
    thinking: Literal["bound", "leading", ""] = ""
    """`bound` thinking is valid only after the very messages that it followed.
    `leading` thinking is a message of its own, to which the later ones of its response are tied."""
    restarts: bool = False
    """It is the provider's own summary, so the model no longer has what came before."""


class Format(Protocol):
    """Reads and rewrites one kind of message, such as a framework's. No method changes a message."""

    def read(self, message: Any) -> Entry:
        """Describe a message. Raise `ValueError` for one that is not of this format."""

    def with_outputs(self, message: Any, outputs: Mapping[str, Sequence[str] | None]) -> Any:
        """Give a copy in which these calls' results have these texts. `None` removes a result."""

    def without_thinking(self, message: Any) -> Any:
        """Give a copy that neither holds thinking nor depends on any, or `None` if nothing is left."""

    def exchange(self, call: Call, text: str) -> list[Any]:
        """Give new messages in which the model makes *call*, and gets *text*."""


def fields_of(value: Any) -> Mapping[str, Any]:
    """Give the fields of a mapping, or of the object that an SDK has in its place."""
    if isinstance(value, (dict, Mapping)):
        return value
    if not hasattr(value, "model_dump"):
        raise ValueError(f"it has a {type(value).__name__} where an object belongs")
    fields: dict[str, Any] = vars(value)
    return fields


def texts_of(content: object) -> list[str]:
    """List the texts of a string or of a list of content blocks."""
    if isinstance(content, str):
        return [content]
    return [text for block in content if (text := _text_of(block)) is not None] if isinstance(content, list) else []


def is_plain(content: object) -> bool:
    """Say whether `texts_of` gives all of *content*."""
    return isinstance(content, str) or not content or (isinstance(content, list) and None not in map(_text_of, content))


def with_texts(content: Any, texts: Sequence[str]) -> Any:
    """Give a copy of *content* with other texts, in the order of `texts_of`. All else stays."""
    if isinstance(content, str):
        return texts[0]
    take: Callable[[], str] = iter(texts).__next__
    return [
        block if _text_of(block) is None else take() if isinstance(block, str) else {**block, "text": take()}
        for block in content
    ]


def _text_of(block: object) -> str | None:
    if isinstance(block, dict) and block.get("type") in TEXT_BLOCKS:
        block = block.get("text")
    return block if isinstance(block, str) else None
