"""Start the `capsule` command."""

import gc
import os
import sys


def start() -> int:
    """Import the command and run it. Imports make no garbage, so the collector is spared from searching them."""
    gc.disable()
    from capsule_cli.main import main

    gc.freeze()
    gc.enable()
    status = main()
    if sys.argv[1:2] == ["hook"]:
        # The host waits for this process, and all is written. Taking the interpreter apart would only delay it.
        sys.stderr.flush()
        os._exit(status)
    return status


if __name__ == "__main__":
    sys.exit(start())
