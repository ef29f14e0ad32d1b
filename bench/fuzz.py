"""Fuzz Capsule's own parsers for a bounded time: python bench/fuzz.py [--seconds S] [--seed N] [TARGET...]

Real samples are mutated, and some are pumped: a short piece is repeated, to find time that grows faster than size.
A finding is an error that is not Capsule's own, a broken promise, or an entry in `errors.log`.
Each kind of finding is printed once, and its input is saved for a test.
"""

import argparse
import contextlib
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from fuzz_targets import TARGETS

from capsule_core import Engine

ODD = [
    *"\0\r\n\t\x0b\x0c\x1b\x85\u2028\ufeff\ud800İß²٣ \"'`\\/()[]{}<>|&;$#*?.,:=+-_0",
    *("\r\n", "\x1b[", "9" * 5000, "-1", "1e999", "NaN", "null", "[]", "{}", "\n\n", "    ", "../", "<<", "@@"),
]
PUMPED_CHARS = (32_000, 8_000, 64_000)
SUSPECT_SECONDS = 0.05
# Four times the size takes four times as long in linear time, and sixteen in quadratic.
MOST_GROWTH = 10
MOST_SECONDS = 8


class TooSlow(BaseException):
    """Not an `Exception`, which the engine would swallow."""


def mutated(text, samples, chance):
    for _ in range(chance.choice([1, 1, 2, 4, 12])):
        at = chance.randrange(len(text) + 1)
        other, span = chance.choice(samples), chance.choice([1, 3, 10, 80, 1000])
        start = chance.randrange(len(other) + 1)
        piece = chance.choice(["", chance.choice(ODD), chance.choice(ODD), other[start : start + span]])
        text = text[:at] + piece + text[at + chance.choice([0, 0, 1, span, span, len(text)]) :]
    return text


def pumped(text, chance):
    """Give the text with one piece of it repeated, at three sizes."""
    at = chance.randrange(len(text) + 1)
    piece = text[at : at + chance.choice([1, 1, 2, 3, 5, 12, 60, 300])] or chance.choice(ODD)
    after = chance.choice([text[at:], f"{chance.choice(ODD)}{text[at:]}", "!"])
    return [text[:at] + piece * (size // len(piece)) + after for size in PUMPED_CHARS]


def cpu_seconds(work):
    def stop(*_):
        raise TooSlow

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
    began = time.process_time()
    try:
        work()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return time.process_time() - began


def finding_in(target, texts, seed, engine):
    """Say what is wrong with the first of *texts*, if anything. The *seed* decides all that goes with the text."""
    log = engine.state.path / "errors.log"
    log.unlink(missing_ok=True)

    def seconds(text):
        return cpu_seconds(lambda: target.run(text, random.Random(seed), engine))

    try:
        if (took := seconds(texts[0])) > SUSPECT_SECONDS and len(texts) > 1:
            took, before = min(took, seconds(f"{texts[0]} ")), seconds(texts[1])
            # The third size tells growth from a single step, such as where a limit sets in.
            if took > max(SUSPECT_SECONDS, MOST_GROWTH * before) and seconds(texts[2]) > 3 * took:
                return f"super-linear: {before:.3f} s, and {took:.3f} s at four times the size"
    except (Exception, TooSlow) as error:
        frame = traceback.extract_tb(error.__traceback__)[-2 if isinstance(error, TooSlow) else -1]
        return f"{type(error).__name__} at {'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}"
    return log.read_text().splitlines()[0].partition(" ")[2] if log.exists() else None


def fuzz(target, engine, *, first_seed, seconds, most_cases, pump):
    """Give the number of cases, and each kind of finding with its seed and input."""
    deadline, samples, findings, cases = time.process_time() + seconds, target.samples(), {}, 0
    while cases < most_cases and time.process_time() < deadline:
        chance = random.Random(seed := first_seed + cases)
        text = mutated(chance.choice(samples), samples, chance)
        texts = (
            pumped(chance.choice([text, *samples[:1], chance.choice(samples)]), chance)
            if pump and seed % 3 == 0
            else [text]
        )
        if finding := finding_in(target, texts, seed, engine):
            findings.setdefault(finding, (seed, texts[0]))
        cases += 1
    return cases, findings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=30, help="CPU time for each target")
    parser.add_argument("--cases", type=int, default=sys.maxsize, help="most cases for each target")
    parser.add_argument("--seed", type=int, default=0, help="with --cases 1, a finding's seed repeats it")
    parser.add_argument("--no-pump", action="store_true", help="judge no timings")
    parser.add_argument("--keep", type=Path, default=Path("build/fuzz"), help="the folder for the findings' inputs")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}. Choose from {', '.join(TARGETS)}.")
    keep, failed = options.keep.absolute(), False
    for name in options.targets or TARGETS:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            os.environ["HOME"] = scratch
            engine = Engine(Path(scratch, "state"), environ={"CAPSULE_CACHE_BACKEND": "memory", "TMPDIR": scratch})
            limits = {"seconds": options.seconds, "most_cases": options.cases, "pump": not options.no_pump}
            cases, findings = fuzz(TARGETS[name], engine, first_seed=options.seed, **limits)
        print(f"{name}: {cases:,} cases, {len(findings)} findings", flush=True)
        for finding, (seed, text) in findings.items():
            keep.mkdir(parents=True, exist_ok=True)
            (keep / f"{name}-{seed}").write_bytes(text.encode(errors="surrogatepass"))
            print(f"  seed {seed}: {finding}")
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
