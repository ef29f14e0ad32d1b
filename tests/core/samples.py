"""Outputs and a plugin that several of the core's tests share."""

from capsule_core import Profile, Selection, hookimpl

PAD = "".join(f"step {number} ok\n" for number in range(1, 401))


class OmitSteps:
    """A profile as a third party would write it."""

    @hookimpl
    def capsule_profiles(self):
        def select(capture):
            steps = [at for at, line in enumerate(capture.lines) if line.startswith("step ")]
            return Selection.hiding(steps, label="steps") if steps else None

        return [Profile("steps", select)]


def source(first, last, tag="value"):
    return [f"    {tag}_{number} = compute({number * 7}, 'some argument')" for number in range(first, last + 1)]


def numbered(lines, first=1):
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, first))
