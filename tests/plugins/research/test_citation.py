"""Authors, licence, and the bundle as an RO-Crate."""

import importlib.metadata
import json
import os
import subprocess
import sys
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.research.reports.bundle import unpacked
from capsule_plugins.research.reports.citation import license_url, orcid_url
from tests.plugins.research.cli_driver import SVG, experiment

# ORCID's own example.
ORCID = "0000-0002-1825-0097"
CITATION = f"""
[citation]
license = "cc-by-4.0"
authors = [
  {{ name = "Författare <One>", orcid = "{ORCID}", affiliation = "A Driver" }},
  {{ name = "Author Two", affiliation = "A Driver" }},
]
"""
CONTEXT = "https://w3id.org/ro/crate/1.3/context"
# In a process of its own, because the validator patches rdflib and keeps a global HTTP session.
VALIDATE = """
import json, pathlib, sys
from rocrate_validator import services
result = services.validate(services.ValidationSettings(
    rocrate_uri=sys.argv[1], profile_identifier="ro-crate-1.3", offline=True, cache_path=pathlib.Path(sys.argv[2])
))
issues = [issue.message for issue in result.get_issues()]
print(json.dumps({"passed": result.passed(), "issues": issues, "checks": len(result.executed_checks)}))
"""


def cite(lab, text=CITATION):
    lab.write("capsule.toml", lab.read("capsule.toml") + text)


def export(lab, form="bundle"):
    return lab.root / lab.data("export", lab.id, "--format", form)["path"]


def entities(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return {each["@id"]: each for each in json.loads(archive.read("ro-crate-metadata.json"))["@graph"]}


@pytest.fixture
def validate(tmp_path):
    """Run the RO-Crate community's validator offline. Its HTTP cache is given the context that `rocrate` ships."""
    from requests import Request
    from requests_cache import CachedRequest, CachedResponse, CachedSession

    context = importlib.metadata.distribution("rocrate").locate_file("rocrate/data/ro-crate.jsonld").read_bytes()
    assert json.loads(context)["@id"] == CONTEXT
    with CachedSession(str(tmp_path / "http"), backend="sqlite") as session:
        request = session.prepare_request(Request("GET", CONTEXT))
        session.cache.responses[session.cache.create_key(request)] = CachedResponse(
            content=context,
            status_code=200,
            url=CONTEXT,
            headers={"Content-Type": "application/ld+json"},
            request=CachedRequest.from_request(request),
        )

    def run(bundle):
        done = subprocess.run([sys.executable, "-c", VALIDATE, bundle, tmp_path / "http"], capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout.splitlines()[0])

    return run


@pytest.mark.parametrize("finished", [True, False], ids=["verified and cited", "draft with nothing set"])
def test_the_bundle_is_a_valid_ro_crate(lab, validate, finished):
    if finished:
        lab.decided(code=experiment(before=f"open('results/figures/å b#1 50%.svg', 'w').write({SVG!r})"))
        cite(lab)
    else:
        lab.new()
    said = validate(export(lab))
    assert (said["passed"], said["issues"]) == (True, [])
    assert said["checks"] > 30


def test_the_validator_refuses_a_crate_with_a_missing_file_and_an_unknown_term(lab, validate):
    with zipfile.ZipFile(export(lab.new())) as whole, zipfile.ZipFile(lab.root / "broken.zip", "w") as broken:
        for name in set(whole.namelist()) - {"0001-trial/QUESTION.md"}:
            broken.writestr(name, whole.read(name).replace(b'"contentSize"', b'"noSuchTerm"'))
    said = validate(lab.root / "broken.zip")
    messages = " ".join(said["issues"])
    assert (said["passed"], "QUESTION.md" in messages, "noSuchTerm" in messages) == (False, True, True)


def test_credit_that_is_set_after_the_verdict_reaches_every_export_and_changes_nothing(lab):
    lab.decided()
    head = lab.data("show", "1")["ledger_head"]
    cite(lab, CITATION.replace("\n", "\r\n"))
    assert (lab.label, lab.data("show", "1")["ledger_head"]) == ("verified", head)
    crate = entities(bundle := export(lab))
    first, second = (crate[each["@id"]] for each in crate["./"]["author"])
    assert (first["@id"], first["name"]) == (f"https://orcid.org/{ORCID}", "Författare <One>")
    assert crate[second["affiliation"]["@id"]]["name"] == "A Driver"
    assert crate["./"]["license"] == {"@id": "https://spdx.org/licenses/CC-BY-4.0"}
    assert "Trial: verified" in lab.ok("check", bundle)
    for text in (export(lab, "html").read_text(), export(lab, "markdown").read_text(), lab.ok("show", "1")):
        assert all(words in text for words in ("Författare", ORCID, "A Driver", "cc-by-4.0"))
    assert "<One>" not in export(lab, "html").read_text()


def test_nothing_is_made_up_when_nothing_is_set(lab):
    lab.new().settings(CITATION)  # These are the settings of whoever exports, who need not be an author.
    assert "set authors and license under [citation]" in lab.ok("export", "1")
    crate = entities(export(lab))
    assert "author" not in crate["./"]
    assert crate[crate["./"]["license"]["@id"]]["name"] == "No licence was given."
    assert "No licence was given." in export(lab, "html").read_text()


def test_a_new_capsule_takes_its_credit_from_the_settings(lab):
    lab.settings(CITATION)
    lab.decided()
    assert [author["name"] for author in lab.data("show", "1")["citation"]["authors"]][1] == "Author Two"
    assert "To make it citable" not in lab.ok("export", "1")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0097", "0098", "check digit"),
        ("0097", "", "four groups"),
        ("license", "licence", "licence"),
        ('"Author Two"', '" "', "author's name"),
        ('"Author Two"', f'"Author Two", orcid = "{ORCID}"', "two authors"),
    ],
)
def test_a_mistake_in_the_credit_stops_the_export_and_spares_the_verdict(lab, old, new, cause):
    lab.decided()
    cite(lab, CITATION.replace(old, new))
    said = lab("export", "1")
    assert (said.code, cause in said.text, "capsule.toml, line" in said.text) == (1, True, True), said.text
    assert lab.label == "verified"


@pytest.mark.parametrize("typed", ["0000-0002-1694-233x", " orcid.org/0000-0002-1694-233X/", "000000021694233X"])
def test_an_orcid_is_read_as_people_paste_it(typed):
    assert orcid_url(typed) == "https://orcid.org/0000-0002-1694-233X"


@given(st.sampled_from([at for at, letter in enumerate(ORCID) if letter != "-"]), st.integers(1, 9))
def test_any_one_wrong_digit_of_an_orcid_is_noticed(at, step):
    with pytest.raises(ValueError, match="check digit"):
        orcid_url(f"{ORCID[:at]}{(int(ORCID[at]) + step) % 10}{ORCID[at + 1 :]}")


@pytest.mark.parametrize("name", ["Proprietary", "MIT OR Apache-2.0", "LicenseRef-ours", "javascript:alert(1)"])
def test_a_licence_without_one_address_is_given_none(name):
    assert license_url(name) is None


def test_the_crate_lists_every_file_and_the_unpacked_code_gives_the_same_results(lab, tmp_path):
    lab.frozen(code=experiment(before="import subprocess; subprocess.run(['./src/step.sh'], check=True)"))
    lab.write("src/step.sh", "#!/bin/sh\ncat input.txt\n")
    lab.write("input.txt", "1\n")
    (lab.path / "src/step.sh").chmod(0o755)
    lab.run()
    lab.verify()
    bundle, seed = export(lab), lab.data("show", "1")["runs"][0]["seed"]
    with zipfile.ZipFile(bundle) as archive:
        listed = {each["@id"] for each in entities(bundle)["./"]["hasPart"]}
        assert listed == set(archive.namelist()) - {"ro-crate-metadata.json"}
        archive.extractall(tmp_path / "by-hand")
    for folder in ("by-hand", "by-hand/0001-trial"):
        assert "Trial: verified" in lab.ok("check", tmp_path / folder)
    with unpacked(bundle) as folder:
        (folder / "results/results.json").unlink()
        subprocess.run([sys.executable, "run.py"], cwd=folder, env=os.environ | {"CAPSULE_SEED": str(seed)}, check=True)
        assert (folder / "results/results.json").read_text() == lab.read("results/results.json")
