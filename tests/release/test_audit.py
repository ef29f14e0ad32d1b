"""The audit of the built packages can fail. CI runs it on the real ones."""

import io
import runpy
import tarfile
import zipfile

import pytest

from tests.release.pages import ROOT

audit = runpy.run_path(ROOT / "scripts/audit_packages.py")["main"]
CLEAN = {"capsule_core/__init__.py": "# See /home/you/project and https://example.com:8080/a@b\n"}


@pytest.fixture(params=["a.whl", "a.tar.gz"])
def package(request, tmp_path):
    def pack(files):
        path = tmp_path / request.param
        if path.suffix == ".whl":
            with zipfile.ZipFile(path, "w") as wheel:
                for name, text in files.items():
                    wheel.writestr(name, text)
        else:
            with tarfile.open(path, "w:gz") as source:
                for name, text in files.items():
                    member = tarfile.TarInfo(f"a-1/{name}")
                    member.size = len(text.encode())
                    source.addfile(member, io.BytesIO(text.encode()))
        return [str(path)]

    return pack


def test_a_clean_package_passes_and_an_empty_one_does_not(package):
    assert [audit(package(files)) for files in (CLEAN, {})] == [0, 1]


@pytest.mark.parametrize(
    ("planted", "kind"),
    [
        ("-----BEGIN OPENSSH PRIVATE KEY-----\n" + "b3Bl" * 9, "a private key"),
        ("ghp_" + "x1" * 18, "an access token"),
        ("AKIA" + "X1" * 8, "an access token"),
        ("https://build:" + "x1x1@packages.example.com/simple", "a password in an address"),
        (f'API_KEY = "{"x1" * 12}"', "an assigned secret"),
        ("/home/builder/notes", "a private path"),
        ("C:\\\\Users\\\\builder", "a private path"),
        (f"{ROOT}/bench", "this machine's path"),
    ],
)
def test_a_planted_secret_or_path_is_placed_and_not_quoted(package, capsys, planted, kind):
    assert audit(package({**CLEAN, "capsule_core/a.py": f"\n{planted}"})) == 1
    report = capsys.readouterr().out
    assert f"capsule_core/a.py, line 2: {kind}" in report and planted not in report


@pytest.mark.parametrize("name", [".env", "capsule_core/a.py.orig", "capsule_core/state/catalogue.db", "notes.md"])
def test_a_stray_file_fails(package, capsys, name):
    assert audit(package({**CLEAN, name: ""})) == 1
    assert f"{name}: a stray file" in capsys.readouterr().out
