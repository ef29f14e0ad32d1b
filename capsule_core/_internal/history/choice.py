"""Choose the messages that a fold keeps."""

from collections.abc import Sequence

from capsule_core._internal.history.messages import Message

_TAIL_REQUESTS, _TAIL_CHARS = 8, 12_000
_CLOSING_REPLIES, _CLOSING_CHARS = 5, 8000


def size_of(message: Message) -> int:
    return sum(map(len, message.texts))


def tail_start(messages: Sequence[Message]) -> int:
    """Give the index from which all stays: the last response, whose results are unread, and earlier ones that fit."""
    start, size, count = len(messages), 0, 0
    for index in reversed(range(len(messages))):
        message = messages[index]
        if message.role == "record":
            break
        size += size_of(message) if message.tools or message.role == "note" else 0
        if message.role == "assistant":
            if count and (size > _TAIL_CHARS or count >= _TAIL_REQUESTS):
                break
            start, count = index, count + 1
    return start if count else 0


def kept_before(messages: Sequence[Message], end: int) -> set[int]:
    """Give the indexes below *end* of what people said, what must stay, and the newest closing replies."""
    kept, count, size = set(), 0, 0
    instructions = set()
    for index in reversed(range(len(messages))):
        message = messages[index]
        stays = message.keep or message.role == "user"
        if message.role == "instruction":
            stays = stays or message.text not in instructions
            instructions.add(message.text)
        elif message.role == "assistant" and message.text and not message.tools:
            count, size = count + 1, size + len(message.text)
            stays = stays or count <= _CLOSING_REPLIES or size <= _CLOSING_CHARS
        if stays and index < end:
            kept.add(index)
    return kept
