"""Recognise a benchmark, whose every figure is wanted."""

from capsule_core.plugin import Invocation

_PROGRAMS = frozenset({"hyperfine", "timeit", "pyperf"})
_TASK_RUNNERS = frozenset({"cargo", "npm", "pnpm", "yarn", "make"})
_OPTIONS = {"go": "-bench", "pytest": "--benchmark-only"}


def is_benchmark(invocation: Invocation) -> bool:
    """Say whether a program is a benchmark, or is told to run one."""
    program, args = invocation.program, invocation.args
    if program in _TASK_RUNNERS:
        operands = (word for before, word in zip(("", *args), args, strict=False) if before not in ("-C", "-f"))
        task = next((word for word in operands if word != "run" and not word.startswith(("-", "+"))), "")
        return task.partition(":")[0] in ("bench", "benchmark")
    return program in _PROGRAMS or any(arg.partition("=")[0] == _OPTIONS.get(program) for arg in args)
