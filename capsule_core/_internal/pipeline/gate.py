"""Work out what the host would have delivered without Capsule, which is what a view has to beat."""

from collections.abc import Callable
from typing import NamedTuple

from capsule_core._internal.capture import Capture
from capsule_core._internal.pipeline.decode import Output
from capsule_core._internal.selection import Selection
from capsule_core._internal.store.base import chunks_of
from capsule_core._internal.text import terminal_lines
from capsule_core._internal.view import HostLimits

_MOST_CAUSES = 200


class Baseline(NamedTuple):
    """What the model would get without Capsule."""

    tokens: int
    cut_text: str | None
    """What the host leaves of an output that it cuts."""


def baseline_of(output: Output, host: HostLimits, count_tokens: Callable[[str], int]) -> Baseline:
    """Count the tokens of an output after the host's own cut."""
    text = output.text
    if host.cut:
        # A sample of long lines can be short enough to pass a cut that the output itself would not.
        offered = next(chunks_of(output.content)).decode(errors="replace") + text if output.sampled else text
        if (delivered := host.cut(offered)) != offered:
            return Baseline(count_tokens(delivered), delivered)
    tokens = count_tokens(host.written_as or text)
    return Baseline(tokens * output.size // len(text.encode()) if output.sampled else tokens, None)


def host_loses_cause(capture: Capture, selection: Selection, baseline: Baseline) -> bool:
    """Say whether the host's own cut would drop a failure's cause or its last line."""
    if not capture.failed or baseline.cut_text is None:
        return False
    from capsule_core._internal.pipeline.truncate import error_lines

    causes = [*sorted(selection.essential or error_lines(capture))[:_MOST_CAUSES], len(capture.lines) - 1]
    delivered = "\n".join(terminal_lines(baseline.cut_text))
    return any(capture.lines[at].strip() not in delivered for at in causes)
