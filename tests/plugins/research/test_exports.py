import json
import shutil
import zipfile
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from capsule_plugins.research.record import files
from capsule_plugins.research.reports import numbers
from tests.plugins.research.cli_driver import SVG, Driver, check, experiment, plan

HOSTILE = "<script>alert(1)</script><img src=x onerror=y> [a](javascript:b) | ``` *c*"
FIGURE = f"pathlib.Path('results/figures/a b.svg').write_text({SVG!r})"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href") or name.startswith("on")]

    def handle_data(self, data):
        self.text += data


def _export(lab, form="bundle", *options):
    return lab.root / lab.data("export", lab.id, "--format", form, *options)["path"]


def _rezip(bundle, name, change):
    with zipfile.ZipFile(bundle) as source:
        contents = {each: source.read(each) for each in source.namelist()}
    with zipfile.ZipFile(bundle, "w") as target:
        for each, data in contents.items():
            target.writestr(each, change(data) if each.endswith(name) else data)


def test_every_export_shows_the_revision_count_and_a_missing_freeze(lab):
    lab.frozen().ok("unfreeze", "1", "-r", "a typo")
    with zipfile.ZipFile(_export(lab)) as bundle:
        texts = [bundle.read("0001-trial/EXPORT.md").decode()]
    texts += [_export(lab, form).read_text() for form in ("markdown", "html")]
    for text in texts:
        assert all(words in text for words in ("1 revision (before any results)", "a typo", "Not frozen"))


def test_an_export_after_an_edit_shows_the_frozen_plan_and_says_tampered(lab):
    lab.decided()
    lab.write("prereg.toml", plan().replace("x is large", "x is huge"))
    text = _export(lab, "markdown").read_text()
    assert ("tampered" in text, "x is large" in text, "x is huge" in text) == (True, True, False)
    assert f"SHA-256 {files.sha256(plan())}" in text


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_what_users_wrote_stays_text(lab, form):
    prereg = plan().replace("x is large.", HOSTILE).replace("Measure x.", HOSTILE)
    lab.decided(prereg, experiment(f'0.9, "s": "{HOSTILE}"', FIGURE), HOSTILE)
    lab.write("REPORT.md", f"**Bold** {HOSTILE}\n\n<iframe src=z>\n\n![mine](results/figures/a%20b.svg)")
    text = _export(lab, form).read_text()
    page = Page(text if form == "html" else MarkdownIt().enable("table").render(text))
    assert not page.tags & {"script", "iframe", "a"}
    assert f"0001 {HOSTILE}" in page.text
    assert f"Hypothesis: {HOSTILE}" in page.text
    assert len(page.addresses) == 2
    assert all(each.startswith("data:image/svg") or each.endswith("a%20b.svg") for each in page.addresses)


def test_a_bundle_takes_in_no_secret_and_no_outside_file(lab, tmp_path):
    (tmp_path / "outside.txt").write_text("SECRET")
    leak = f"os.symlink({str(tmp_path / 'outside.txt')!r}, 'results/leak.txt'); open('results/.env', 'w').write('A')"
    lab.frozen(code=experiment(before=leak))
    for name in (".env", "src/.env.local", "prod.env", ".pixi/envs/x"):
        lab.write(name, "SECRET")
    (lab.path / "data.txt").symlink_to(tmp_path / "outside.txt")
    (lab.path / "REPORT.md").symlink_to(tmp_path / "outside.txt")
    (lab.path / "innocent.txt").symlink_to(lab.path / ".env")
    lab.run()
    lab.verify()
    path = _export(lab)
    with zipfile.ZipFile(path) as bundle:
        assert not [name for name in bundle.namelist() if b"SECRET" in bundle.read(name) or name.endswith(".env")]
    assert "SECRET" not in _export(lab, "html").read_text() + lab.ok("show", "1")
    assert "Not checked: data.txt was left out" in lab.ok("check", path)


def test_transcripts_are_bundled_only_when_asked_for(lab):
    lab.new().write("runs/20300101T000000-design/events.jsonl", "{}")
    for options, expected in (((), False), (("--include-transcripts",), True)):
        with zipfile.ZipFile(_export(lab, "bundle", *options)) as bundle:
            assert any(name.endswith("events.jsonl") for name in bundle.namelist()) is expected


def test_exporting_from_inside_the_capsule_leaves_its_verdict_alone(lab):
    lab.decided()
    inside = Driver(lab.path)
    inside.ok("export", "1", "--format", "html")
    assert "inside the capsule" in inside("export", "1", "-o", "run.py").text
    assert lab.label == "verified"


@pytest.mark.parametrize(("x", "code"), [("0.9", 0), ("0.1", 3), ("null", 4)])
def test_a_reviewer_checks_a_bundle_with_no_workspace(lab, tmp_path, monkeypatch, x, code):
    lab.decided(plan(more=check("artifact", "results/figures/a b.svg", "figure")), experiment(x, FIGURE))
    (tmp_path / "reviewer").mkdir()
    bundle = shutil.move(_export(lab), tmp_path / "reviewer")
    head = lab.data("show", "1")["ledger_head"]
    monkeypatch.setenv("CAPSULE_STATE", str(tmp_path / "other-state"))
    reviewer = Driver(tmp_path / "reviewer")
    said = reviewer("check", bundle, "--head", head)
    assert (said.code, "entries, unbroken" in said.text) == (code, True), said.text
    assert reviewer("check", bundle, "--head", "0" * 64).code == 5
    assert reviewer("check", bundle, "--head", f" {head.upper()}\r\n").code == code
    for mistyped in ("", head[:7]):
        said = reviewer("check", bundle, "--head", mistyped)
        assert (said.code, "is no ledger hash" in said.text) == (1, True)


def test_a_report_too_long_to_check_is_flagged(lab):
    lab.decided()
    lab.write("REPORT.md", f"x is 0.9.{' ' * 2**20}The gain is 77%.")
    said = lab("check", _export(lab))
    assert (said.code, "checked only as far as" in said.text) == (6, True)


@pytest.mark.parametrize(
    "name", ["trial/prereg.toml", "trial/run.py", "trial/results/results.json", "run/results/results.json", ".jsonl"]
)
def test_check_finds_a_change_at_each_link_of_the_chain(lab, name):
    lab.decided()
    _rezip(bundle := _export(lab), name, lambda data: data + b"#")
    assert lab("check", bundle).code == 5


def test_check_works_the_verdict_out_again_even_if_the_hashes_were_forged(lab):
    def forge(data):
        rows = [json.loads(line) for line in data.splitlines()]
        del rows[-1]["hash"]
        rows[-1]["status"] = "verified"
        rows[-1]["hash"] = files.digest(rows[-1])
        return "\n".join(map(json.dumps, rows))

    lab.decided(code=experiment("0.1"))
    _rezip(bundle := _export(lab), "ledger.jsonl", forge)
    said = lab("check", bundle)
    assert (said.code, "the verdict says verified, but the checks give refuted" in said.text) == (5, True)


def test_check_flags_invented_numbers_and_unreported_predictions(lab):
    lab.decided(code=experiment("0.87654"))
    lab.write("REPORT.md", "# 1. Result\n\nOn 2030-01-02, x was 0.877 (87.7%), above 0.5; see Figure 2.\n")
    assert "every number is in the results or the plan" in lab.ok("check", _export(lab))
    lab.write("REPORT.md", "It worked.\nx was 0.97, a 12x gain.")
    said = lab.data("check", bundle := _export(lab))
    assert said["flags"] == [
        "REPORT.md, line 2: 0.97 is not in the results or the plan",
        "REPORT.md, line 2: 12 is not in the results or the plan",
        "REPORT.md gives no result of the prediction main",
    ]
    assert lab("check", bundle).code == 6


@given(st.floats(-1e9, 1e9).filter(lambda value: abs(value) > 1), st.sampled_from([".3f", ",.1f", ".2%", ".4e", ".0f"]))
def test_a_rounded_result_is_backed_and_another_number_is_not(value, form):
    assert numbers.unbacked(f"It was {value:{form}}.", {"a": [value]}, "") == []
    assert len(numbers.unbacked(f"It was {value * 3:{form}}.", {"a": [value]}, "")) == 1


def test_what_is_no_bundle_is_refused(lab, monkeypatch):
    (lab.root / "text.zip").write_text("no zip")
    assert "cannot be unpacked" in lab("check", "text.zip").text
    assert "cannot be unpacked" in lab("check", "absent.zip").text
    with zipfile.ZipFile(lab.root / "other.zip", "w") as other:
        other.writestr("../escaped.txt", "x" * 100)
    assert "exactly one capsule" in lab("check", "other.zip").text
    monkeypatch.setattr("capsule_plugins.research.reports.bundle.MAX_BYTES", 99)
    assert "unpacks to more than" in lab("check", "other.zip").text
