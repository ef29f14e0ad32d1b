"""Keep a command's stdout for its answer alone."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO


@contextlib.contextmanager
def reserved_stdout() -> Iterator[BinaryIO]:
    """Give the real stdout, and meanwhile send to stderr whatever a plugin or its children print."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "wb") as real, contextlib.redirect_stdout(sys.stderr):
        os.dup2(2, 1)
        try:
            yield real
        finally:
            os.dup2(real.fileno(), 1)
