"""What an install adds to every request, in o200k tokens: python bench/standing.py [--show] [CASE...]

Each real host runs twice against a scripted model, without and with the install, and the requests are compared.
"""

import argparse
import difflib
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.plugins.hosts.standing import CASES, LIMIT, measure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--show", action="store_true", help="print the lines that differ")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}; the cases are {', '.join(CASES)}")
    print(f"{'case':<20}{'all':>5}{'advisor':>9}{'the rest':>10}")
    is_over = False
    for case in options.cases or CASES:
        with tempfile.TemporaryDirectory() as root:
            found = measure(case, root)
        # In direct mode most of it is Codex's own tools for any server.
        is_over |= found.tokens >= LIMIT and case != "codex-direct"
        print(f"{case:<20}{found.tokens:>5}{found.advisor:>9}{found.tokens - found.advisor:>10}", flush=True)
        if options.show:
            changes = difflib.unified_diff(found.before.splitlines(), found.after.splitlines(), n=0, lineterm="")
            print(*(f"    {line}" for line in list(changes)[2:] if not line.startswith("@@")), sep="\n")
    return int(is_over)


if __name__ == "__main__":
    sys.exit(main())
