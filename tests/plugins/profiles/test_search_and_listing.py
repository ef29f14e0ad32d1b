from capsule_core import HostLimits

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
