"""Apply a jq expression to files. It is a program of its own, because a thread could not be stopped in time."""

import sys
from pathlib import Path

import jq


def main(source: str, *inputs: str) -> int:
    """Print what the expression in the file *source* gives for each input, and return the exit status."""
    expression, subject = Path(source).read_text(encoding="utf-8"), "the expression"
    try:
        jq.compile(expression)
        # jq writes the JSON itself: Python's numbers would round long ids.
        program = jq.compile(f'({expression}\n) | if type == "string" then . else tojson end')
        for subject in inputs or [""]:
            text = Path(subject).read_text(encoding="utf-8-sig") if subject else "null"
            for line in program.input_text(text):
                sys.stdout.buffer.write(f"{line}\n".encode())
    except ValueError as error:
        is_bad_input = isinstance(error, UnicodeError) or "parse error" in str(error)
        advice = " The input must be JSON or JSON lines, in UTF-8." if is_bad_input else ""
        sys.stdout.flush()
        print(f"jq, on {Path(subject).name or 'null'}: {str(error).rstrip('.')}.{advice}", file=sys.stderr)
        return 5
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
