"""Start the `capsule` command."""

import gc
import sys


def start() -> int:
    """Import the command and run it. Imports make no garbage, so the collector is spared from searching them."""
    gc.disable()
    from capsule_cli.main import main

    gc.freeze()
    gc.enable()
    return main()


if __name__ == "__main__":
    sys.exit(start())
