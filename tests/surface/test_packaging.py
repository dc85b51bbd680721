"""The package installs away from the checkout, with no extras, and runs the demo."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from services import program

ROOT = Path(__file__).resolve().parents[2]


def call(*words, folder):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, words)), cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    call(program("uv"), "build", "--wheel", "--out-dir", folder, ROOT, folder=folder)
    (path,) = folder.glob("*.whl")
    assert "forebay/py.typed" in zipfile.ZipFile(path).namelist()
    return path


def git_url(folder):
    """A repository of today's files, committed or not."""
    repository = folder / "repository"
    shutil.copytree(ROOT / "src", repository / "src")
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        call(*git, *words, folder=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_a_plain_install_runs_the_demo(package, tmp_path):
    uv, scripts = program("uv"), tmp_path / "venv" / "bin"
    call(uv, "venv", "--python", sys.executable, "venv", folder=tmp_path)
    call(uv, "pip", "install", "--python", scripts / "python", package(tmp_path), folder=tmp_path)
    assert "7 loaded, 1 quarantined" in call(scripts / "forebay", "demo", folder=tmp_path)
    assert "needs a decision" in (tmp_path / "forebay-demo/report.html").read_text()

    export = [scripts / "forebay", "show", "customers", "--out"]
    assert "Wrote" in call(*export, "rows.xlsx", folder=tmp_path / "forebay-demo")
    needs_an_extra = subprocess.run(
        [*export, "rows.hyper"], cwd=tmp_path / "forebay-demo", capture_output=True, text=True
    )
    assert needs_an_extra.returncode == 2
    assert "[tableau]" in needs_an_extra.stderr
    shutil.rmtree(tmp_path / "venv")
