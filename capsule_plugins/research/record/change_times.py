"""Ask when files last changed. A listing of 10,000 capsules spends most of its time here.

As a program it answers `unchanged` for the marshalled arguments on its standard input, so it imports next to nothing.
"""

import marshal
import os
import sys


def change_times(folder: bytes, names: bytes) -> tuple[int, ...]:
    """*names* are joined by NUL. Gives nothing if one of them is gone."""
    try:
        if sys.platform == "win32":  # It has no time of change, and cannot open a folder.
            paths = (b"%s/%s" % (folder, name) for name in names.split(b"\0"))
            return tuple(each.st_mtime_ns for each in map(os.stat, paths))
        opened = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # Unlike the time of modification, the time of change cannot be set back.
            return tuple([os.stat(name, dir_fd=opened).st_ctime_ns for name in names.split(b"\0")])
        finally:
            os.close(opened)
    except OSError:
        return ()


def unchanged(root: bytes, stamps: list[tuple[bytes, bytes, int | None]]) -> bytes:
    """Give 1 for each stamp of a folder under *root* that still holds, and 0 for each other."""
    return bytes(hash(change_times(b"%s/%s" % (root, folder), names)) == times for folder, names, times in stamps)


if __name__ == "__main__":
    sys.stdout.buffer.write(unchanged(*marshal.loads(sys.stdin.buffer.read())))
