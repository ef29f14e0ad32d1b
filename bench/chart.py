"""Draw one recorded session's context, request by request, as it was and as `gain --what-if` replays it.

python bench/chart.py [--fold] [SESSION]

Without a session it takes the one whose saving is the median of the benchmark's Claude Code sessions.
"""

import argparse
import tempfile
from pathlib import Path

from what_if import BENCHMARK, environment, unpack

from capsule_core import Caller, Engine
from capsule_plugins.usage.logs import named_log
from capsule_plugins.usage.what_if import play

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 720, 300, 56, 600, 56, 258
GREY, BLUE, INK = "#8b949e", "#2f81f7", "#768390"
"""Each can be read on a light page and on a dark one."""


def replayed(session, *, fold):
    with tempfile.TemporaryDirectory() as home:
        engine = Engine(environ=environment(session.name.partition("--")[0], home))
        log = named_log(unpack(session, home), engine, Caller())
        return play(engine, log, log.format.read(log.file.path), fold=fold)


def ticks(largest):
    step = next(step * 10**power for power in range(9) for step in (1, 2, 5) if largest / (step * 10**power) <= 5)
    return range(0, largest + 1, step)


def svg(contexts, share, *, fold):
    tallest = max(map(max, contexts))

    def x(request):
        return round(LEFT + (RIGHT - LEFT) * request / (len(contexts) - 1))

    def y(tokens):
        return round(BOTTOM - (BOTTOM - TOP) * tokens / tallest)

    def text(left, top, words, anchor="start", more=""):
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}"{more}>{words}</text>'

    title = (
        f"Tokens in each request of a real session. Replayed{' with paying folds' * fold}, it costs {share:.0%} less."
    )
    parts = [f"<title>{title}</title>", text(8, 24, title, more=' font-size="14"')]
    for tokens in ticks(tallest):
        parts.append(f'<path d="M{LEFT} {y(tokens)}H{RIGHT}" stroke="{GREY}" stroke-opacity=".3"/>')
        parts.append(text(LEFT - 8, y(tokens) + 4, f"{tokens // 1000}K" if tokens else "0", "end"))
    parts += [text(x(request), BOTTOM + 18, request, "middle") for request in ticks(len(contexts) - 1)]
    parts.append(text((LEFT + RIGHT) // 2, BOTTOM + 36, "requests", "middle"))
    for column, (name, colour) in enumerate((("without Capsule", GREY), ("with Capsule", BLUE))):
        points = " ".join(dict.fromkeys(f"{x(at)},{y(sizes[column])}" for at, sizes in enumerate(contexts)))
        parts.append(f'<path d="M{LEFT},{BOTTOM} {points}V{BOTTOM}" fill="{colour}" fill-opacity=".16"/>')
        parts.append(f'<path d="M{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(text(RIGHT + 8, y(contexts[-1][column]) + 4, name, more=f' fill="{colour}" font-weight="600"'))
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" role="img"'
    return "\n".join([f'{opening} font-family="sans-serif" font-size="12" fill="{INK}">', *parts, "</svg>\n"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("session", nargs="?", type=Path, help="a .jsonl.xz log of the sessions benchmark")
    parser.add_argument("--fold", action="store_true", help="with paying folds, and with Codex's folding")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs/context.svg")
    options = parser.parse_args()
    sessions = [options.session] if options.session else sorted(BENCHMARK.glob("dev/claude--*.jsonl.xz"))
    if not sessions:
        parser.error(f"{BENCHMARK} holds no sessions; name one")
    played = {session: replayed(session, fold=options.fold) for session in sessions}
    session = sorted(played, key=lambda each: played[each].sum.comparison.share)[len(played) // 2]
    share = played[session].sum.comparison.share
    options.output.write_text(svg(played[session].contexts, share, fold=options.fold), "utf-8")
    print(f"{options.output}: {session.name}, {len(played[session].contexts)} requests, {share:.1%} saved")


if __name__ == "__main__":
    main()
