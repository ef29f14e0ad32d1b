"""What a reduction gives back, and what it needs to know of the host."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

import attrs

from capsule_core._internal.memory.base import Delivery
from capsule_core._internal.projects import default_project
from capsule_core._internal.selection import Selection
from capsule_core._internal.store.base import Content, chunks_of

_FOOTER = re.compile(r"capsule expand (cap_[0-9a-f]{16})\]\s*\Z")


class HostLimits(NamedTuple):
    """What a host does with a result, so that a view is judged against what it would have delivered."""

    name: str = ""
    max_chars: int | None = None
    """The longest view that reaches the model whole."""
    cut: Callable[[str], str] | None = None
    """Gives what the model would get of this text without Capsule."""
    ends_only: bool = False
    """The host numbers the lines itself, one after another. So each line of the view keeps its number,
    and only lines at the start and at the end can give way to a marker."""
    written_as: str = ""
    """The output in the host's own layout, if you have rewritten it into one that Capsule reads."""


class ViewLimit(NamedTuple):
    """A plugin's word on how much a reader should be shown just now."""

    raw: bool = False
    """The user has asked for output in full."""
    max_chars: int | None = None
    """A tighter size for views. It is not applied to source, searches or diffs."""
    repeats: str = ""
    """What the output repeats, such as `poll`. If the reader still has all of it, the view only says so."""


class Request(NamedTuple):
    """What the caller wants of a view."""

    host: HostLimits
    profile: str = "auto"
    max_chars: int | None = None
    stored_as: str | None = None
    can_replace: bool | Callable[[str], bool] = True
    delivery: str = ""


class Gap(NamedTuple):
    """Lines of the original, one-based and inclusive, that a view does not show, and the rule behind that."""

    first: int
    last: int
    rule: str


@attrs.frozen(kw_only=True)
class Receipt:
    """The account of one thing that a model was sent. It holds no output and no command line."""

    kind: Literal["view", "pass", "expansion", "overhead", "fold"]
    """For a `fold`, the two counts of tokens are those of the whole context, before it and after it."""
    time: float
    shown_tokens: int
    baseline_tokens: int = 0
    """What the host would have delivered without Capsule."""
    original_bytes: int = 0
    capsule_id: str | None = None
    profile: str = ""
    """The filter or profile behind a view, why a result passed, or what an overhead was."""
    program: str = ""
    exit_code: int | None = None
    host: str = ""
    cwd: str = ""
    project: str = attrs.Factory(lambda receipt: str(default_project(receipt.cwd)), takes_self=True)
    """By default `CAPSULE_PROJECT`, or else `project_of(cwd)`."""
    reader: str = ""
    """A fingerprint."""
    gaps: tuple[Gap, ...] = ()
    delivery: Delivery | None = attrs.field(default=None, repr=False)
    """Keyed hashes of the lines that the reader now has."""


@attrs.frozen(kw_only=True)
class View:
    """The text for the model: a shorter view of a stored original, or the original itself."""

    original: Content = attrs.field(repr=False)
    shortened_text: str | None = None
    body: str = attrs.field(default="", repr=False)
    """The shortened text without its footer, which is `recovery_line(capsule_id, exit_code=...)`."""
    selection: Selection | None = attrs.field(default=None, repr=False)
    """The choice of lines behind the shortened text."""
    capsule_id: str | None = None
    """Set if the original was stored, which it always is before it is shortened."""
    receipt: Receipt | None = attrs.field(default=None, repr=False)

    @property
    def shortened(self) -> bool:
        """If false, pass `original` on untouched: `text` would have replaced its invalid UTF-8."""
        return self.shortened_text is not None

    @property
    def text(self) -> str:
        if self.shortened_text is not None:
            return self.shortened_text
        return b"".join(chunks_of(self.original)).decode(errors="replace")


def recovery_line(capsule_id: str, *, exit_code: int | None = None) -> str:
    """Give the last line of every view: the status of a failure, and the call that gives the original back."""
    return f"[exit {exit_code}; capsule expand {capsule_id}]" if exit_code else f"[capsule expand {capsule_id}]"


def recovery_id(text: str) -> str | None:
    """Give the id in the last line of *text*, if *text* is a view."""
    match = _FOOTER.search(text[-80:])
    return match[1] if match else None
