"""A list of messages, read once: its entries, its requests, and a name for each of its prefixes."""

import hashlib
from collections.abc import Sequence
from typing import Any

from capsule_core._internal.compact.entries import Call, Entry, Format
from capsule_core._internal.errors import PayloadError
from capsule_core._internal.view import recovery_id


class Conversation:
    """Raises `PayloadError` for messages that *format* cannot read. Another *scope* gives other names."""

    def __init__(self, messages: Sequence[Any], format: Format, scope: str) -> None:
        if not isinstance(messages, (list, tuple)):
            raise PayloadError(f"compact takes a list of messages, and got a {type(messages).__name__}.")
        self.messages, self.format = messages, format
        self.entries: list[Entry] = []
        for index, message in enumerate(messages):
            try:
                self.entries.append(format.read(message))
            except (ValueError, KeyError, TypeError) as error:
                cause = f"it lacks {error}" if isinstance(error, KeyError) else error
                raise PayloadError(
                    f"Message {index} cannot be read: {cause}. Nothing was changed. Pass the messages as the "
                    "Anthropic Messages, OpenAI Chat or OpenAI Responses API takes them, or pass their format."
                ) from None
        self.calls: dict[tuple[int, str], Call] = {}
        """The call behind each result, by the index of the result's message and the call's id."""
        self.names: dict[int, bytes] = {}
        """A hash of each prefix that was, or is now, sent as a request. Those before the first call have none."""
        self.last_response = 0
        """The index at which the model's last response starts."""
        self.is_paired = self._walk(scope)

    def _walk(self, scope: str) -> bool:
        """Pair results with calls, and name the prefixes.

        Cache marks and thinking are no part of a name, and a view counts as its original.
        The ids of the calls, which are random and never stored, keep a name from giving a prompt away.
        """
        digest, in_response = hashlib.sha256(scope.encode(errors="surrogatepass")), False
        waiting: dict[str, Call] = {}
        for index, entry in enumerate(self.entries):
            if entry.role == "assistant" and not in_response:
                if waiting:
                    return False
                if self.calls:
                    self.names[index] = digest.digest()
                self.last_response = index
            in_response = entry.role == "assistant"
            facts = f"{entry.role}{entry.keep}{len(entry.text)}:{entry.text}"
            for call in entry.calls:
                if call.call_id in waiting:
                    return False
                waiting[call.call_id] = call
                facts += f"\0{call.call_id}\0{call.name}\0{call.arguments}"
            for output in entry.outputs:
                if output.call_id not in waiting:
                    return False
                self.calls[index, output.call_id] = waiting.pop(output.call_id)
                facts += f"\1{output.call_id}\0{output.failed}"
                for text in output.texts:
                    facts += recovery_id(text) or f"cap_{_sha256(text)[:16]}"
            digest.update(facts.encode(errors="surrogatepass"))
        if self.calls:
            self.names[len(self.entries)] = digest.digest()
        return not waiting


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
