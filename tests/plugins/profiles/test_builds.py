"""Builds, linters and installers."""

from tests.plugins.profiles.helpers import omitted, text_of, view_of

WARNS = "int f{0}(int a) {{ int spare; unsigned u = 3; return a < u; }}\n"
CHECKS = 'for n in $$(seq 80); do [ $$n = 41 ] && echo "FAIL size=$$n: got -56" || echo "ok   size=$$n fits"; done'


def project(folder, fault=""):
    for number in range(12):
        (folder / f"s{number}.c").write_text(WARNS.format(number) + fault * (number == 9))
    objects = " ".join(f"s{number}.o" for number in range(12))
    (folder / "Makefile").write_text(f"CC=gcc\nCFLAGS=-Wall -Wextra\ntest: {objects}\n\t@{CHECKS}; false\n")


def test_an_error_among_warnings_keeps_its_source(engine, workspace, need):
    need("gcc"), need("make")
    project(workspace, fault="int g(void) { return missing_total; }\n")
    output, view = view_of(engine, "LC_ALL=C make -k", workspace)
    assert "'missing_total' undeclared" in view.text
    assert "int g(void) { return missing_total; }" in view.text
    assert {gap.rule for gap in view.receipt.gaps} <= {
        "repeats",
        "quoted source",
        "build steps",
        "quoted source, build steps",
    }
    assert len(view.text) < len(output) * 0.6


def test_make_a_compiler_and_a_home_made_test_are_shortened_in_one_output(engine, workspace, need):
    need("gcc"), need("make")
    project(workspace)
    _, view = view_of(engine, "LC_ALL=C make test", workspace)
    assert "FAIL size=41: got -56" in view.text
    assert "int spare;" not in view.text
    assert "size=20" not in view.text
    assert "-o s5.o" not in view.text


def test_an_error_keeps_the_folder_that_its_path_is_relative_to(engine, workspace, need):
    need("gcc"), need("make")
    folders = [f"part{number}" for number in range(8)]
    for name in folders:
        (workspace / name).mkdir()
        (workspace / name / "a.c").write_text(f"int a = {'totl' if name == 'part5' else 1};\n")
    _, view = view_of(engine, f"for d in {' '.join(folders)}; do LC_ALL=C make -C $d a.o; done", workspace)
    assert [name for name in folders if name in view.text] == ["part5"]
    assert view.text.index("part5") < view.text.index("a.c:1:9: error")


def test_a_dry_run_keeps_its_commands(engine):
    commands = text_of(f"gcc -Wall -Wextra -O2 -c -o {name}.o {name}.c" for name in "abcdefghijklmnopqrstuvwxyz")
    assert not omitted(engine.reduce(commands, command="make -n", exit_code=0))
    assert omitted(engine.reduce(commands, command="make", exit_code=0))


def test_a_build_names_its_product_or_the_step_that_never_ended(engine):
    steps = [f"[{n}/31] Building C object lib/part{n}.o" for n in range(1, 31)]
    linked = engine.reduce(text_of([*steps, "[31/31] Linking C executable shop"]), command="ninja", exit_code=0)
    assert linked.text.startswith("[lines 1-30 omitted: build steps]\n[31/31] Linking C executable shop\n")
    assert steps[-1] in engine.reduce(text_of(steps), command="ninja", exit_code=137).text


def test_a_flood_of_one_rule_lists_its_names_and_leaves_the_rare_error(engine):
    flood = [f"src/a.py:{n}:1: F401 `module_{n}` imported but unused" for n in range(1, 31)]
    output = text_of([*flood[:20], "src/a.py:99:5: F821 Undefined name `totl`", *flood[20:]])
    view = engine.reduce(output, command="ruff check", exit_code=1)
    assert "src/a.py:99:5: F821 Undefined name `totl`" in view.text
    assert view.text.startswith(f"{flood[0]}\n[also at src/a.py:2:1 (for `module_2`) :3:1 (for `module_3`) ")
    assert view.text.count("imported but unused") == 1


def test_equal_errors_are_listed_only_under_their_own_heading(engine):
    errors = [f"src/{name}.ts(2,12): error TS2339: Property 'total' does not exist on 'Order'." for name in "abcdef"]
    view = engine.reduce(text_of(["> admin", *errors[:5], "> shop", *errors[1:]]), command="npm run all", exit_code=2)
    assert view.body.split("\n")[2:] == [
        "[also at src/b.ts(2,12), src/c.ts(2,12), src/d.ts(2,12), src/e.ts(2,12)]",
        "> shop",
        errors[1],
        "[also at src/c.ts(2,12), src/d.ts(2,12), src/e.ts(2,12), src/f.ts(2,12)]",
    ]


def test_each_missing_symbol_is_shown_once(engine):
    references = [f"/usr/bin/ld: a.c:(.text+0x{n:x}): undefined reference to `hash_{n // 10}'" for n in range(30)]
    view = engine.reduce(text_of(references), command="cc a.o", exit_code=1)
    assert [view.text.count(f"`hash_{n}'") for n in range(3)] == [1, 1, 1]


def test_pip_keeps_warnings_what_was_asked_for_and_the_result(engine):
    kept = [
        "Requirement already satisfied: shop in ./lib (2.1)",
        "WARNING: part7 1.0 does not provide the extra 'fast'",
        "Successfully installed part1-1.0",
    ]
    steps = [f"Collecting part{n} (from shop)\n  Downloading part{n}-1.0-py3-none-any.whl (73 kB)" for n in range(20)]
    view = engine.reduce(text_of([kept[0], *steps[:7], kept[1], *steps[7:], kept[2]]), command="pip install shop")
    assert [line for line in view.text.splitlines() if not line.startswith("[")] == kept


def test_npm_keeps_a_failed_request(engine):
    fetches = [f"npm http fetch GET {404 if n == 9 else 200} https://example.org/part{n} 12ms" for n in range(30)]
    view = engine.reduce(text_of([*fetches, "added 29 packages in 2s"]), command="npm install", exit_code=0)
    assert [line for line in view.text.splitlines() if line.startswith("npm")] == [fetches[9]]


def test_apt_keeps_the_package_that_was_asked_for(engine):
    names = [*(f"libpart{n}" for n in range(15)), "shop", *(f"libother{n}" for n in range(15))]
    steps = [f"{verb} {name} (1.2-3) ..." for verb in ("Unpacking", "Setting up") for name in names]
    view = engine.reduce(text_of(steps), command="sudo apt-get install -y shop", exit_code=0)
    assert [line for line in view.text.splitlines() if not line.startswith("[")] == ["Setting up shop (1.2-3) ..."]


def test_an_unknown_linters_equal_findings_are_listed_but_a_log_keeps_its_order(engine):
    def findings(numbers):
        return text_of(
            f"notes/guide.md:{n}: {['a line is too long', 'a heading has no text'][n % 3 == 0]}" for n in numbers
        )

    view = engine.reduce(findings(n * n for n in range(1, 31)), command="./lint", exit_code=1)
    assert view.text.startswith("notes/guide.md:1: a line is too long\n[also at notes/guide.md:4 :16 :25 ")
    assert "also at" not in engine.reduce(findings([4, 9, 9, 2, 30, 7] * 9), command="./serve", exit_code=1).text
