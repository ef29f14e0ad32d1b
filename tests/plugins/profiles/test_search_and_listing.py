import os
import re

from capsule_core import HostLimits
from tests.plugins.profiles.helpers import view_of

HITS = "".join(
    f"src/file_{file}.js:{line}:  send(timeoutMessage, {line})\n" for file in range(40) for line in range(1, 30)
)


def test_every_ordinary_hit_stays_however_many(engine):
    assert engine.reduce(HITS, command="rg -n timeoutMessage").text.count("send(timeoutMessage") == 40 * 29


def test_a_hit_in_minified_text_is_cut_down_to_its_matches(engine):
    minified = f"dist/app.min.js:2:{'a=b;' * 5_000}e.timeoutMessage=1;{'c=d;' * 5_000}\n"
    view = engine.reduce(f"src/a.js:7:timeoutMessage\n{minified}", command=r"grep -rn '\btimeoutMessage\b' .")
    first, second, _ = view.text.splitlines()
    assert first == "src/a.js:7:timeoutMessage"
    assert second.startswith("dist/app.min.js:2:[… 19,922 characters omitted …]")
    assert "a=b;e.timeoutMessage=1;c=d;" in second


def test_a_search_that_the_host_would_cut_still_names_every_file(engine):
    view = engine.reduce(HITS, command="rg -n timeoutMessage", host=HostLimits(max_chars=6_000))
    assert all(f"src/file_{file}.js" in view.text for file in range(40))


def test_the_insides_of_a_tools_folder_are_folded_unless_they_were_asked_for(engine):
    listing = "./setup.py\n" + "".join(f"./.git/objects/{number:02x}/{number**9:x}\n" for number in range(99))
    assert engine.reduce(listing, command="find .").text.startswith("./setup.py\n[lines 2-100 omitted: inside .git]")
    assert "omitted" not in engine.reduce(listing, command="find .git setup.py").text


def test_a_long_listing_says_the_usual_mode_owner_and_date_once(engine, workspace):
    for size in range(30):
        path = workspace / f"file {size}.txt"
        path.write_text("x" * size)
        path.chmod(0o755 if size == 7 else 0o644)
        os.utime(path, (0, 10**9 if size == 9 else 15 * 10**8))
    output, view = view_of(engine, "LC_ALL=C TZ=UTC ls -l", workspace)
    heading, *lines = view.text.splitlines()
    assert re.fullmatch(r"\[.* are -rw-r--r--\S? 1 \S+ \S+, dated Jul 14  2017 .*\]", heading)
    [executable] = [line for line in output.splitlines() if line.startswith("-rwx")]
    assert {executable, "9 Sep  9  2001 file 9.txt", "20 file 20.txt"} <= set(lines)


def test_a_drawn_tree_keeps_each_name_at_its_depth(engine):
    drawn = "".join(
        f"├── folder{n}\n│\xa0\xa0 ├── inner\n│\xa0\xa0 │\xa0\xa0 └── leaf\n│\xa0\xa0 └── last\n" for n in range(20)
    )
    lines = engine.reduce(f".\n{drawn}", command="tree").text.splitlines()
    assert lines[1:7] == [".", "  folder0", "    inner", "      leaf", "    last", "  folder1"]
