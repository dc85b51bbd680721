"""The manual's examples run as written, and it leaves out no command, option or key.

With FOREBAY_REWRITE_DOCS=1, the output under each `$ command` is replaced by today's.
"""

import inspect
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
import typer
import yaml

import forebay
from forebay.cli.main import app, execute
from forebay.definition.schema import json_schema

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = sorted(ROOT.glob("examples/*/README.md"))
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, ROOT / "examples/README.md", *EXAMPLES]
RUNNABLE = [
    ROOT / "README.md",
    *(ROOT / f"docs/{name}.md" for name in ("tutorial", "python", "data-factory")),
    *EXAMPLES,
]
FENCE = re.compile(r"(?:<!-- file: (\S+) -->\n)?^```(\w*)\n(.*?)^```$", re.M | re.S)
COMMANDS = typer.main.get_command(app)


def named(page):
    return str(page.relative_to(ROOT))


class Terminal:
    """Runs `forebay` in this process, for speed, and anything else in a shell."""

    code = 0

    def transcript(self, block):
        commands = re.findall(r"^\$ (.*)$", block, re.M)
        return "".join(f"$ {command}\n{self.output(command)}" for command in commands)

    def output(self, command):
        if command.startswith("forebay "):
            with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
                self.code = execute(shlex.split(command)[1:])
            return said.getvalue()
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        script = command.replace("$?", str(self.code))
        env = {**os.environ, "PATH": path, "LC_ALL": "C.UTF-8"}
        return subprocess.check_output(script, shell=True, text=True, env=env)


@pytest.mark.parametrize("page", RUNNABLE, ids=named)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch):
    if page in EXAMPLES:
        made = shutil.ignore_patterns("lake", "*.db", "differences")
        shutil.copytree(page.parent, tmp_path, ignore=made, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    terminal, names = Terminal(), {}

    def play(fence):
        file, language, body = fence.groups()
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(body)
        elif language == "python":
            exec(compile(body, named(page), "exec"), names)
        elif language == "console":
            return f"```console\n{terminal.transcript(body)}```"
        return fence[0]

    played = FENCE.sub(play, page.read_text())
    if os.environ.get("FOREBAY_REWRITE_DOCS"):
        page.write_text(played)
    assert played == page.read_text()


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_whole_project_files_in_the_manual_are_valid(page, tmp_path, monkeypatch):
    for _, language, body in FENCE.findall(page.read_text()):
        project = yaml.safe_load(body) if language == "yaml" else {}
        if {"lake", "feeds"} <= set(project) and "${keyvault:" not in body:
            for name in re.findall(r"\$\{env:(\w+)", body):
                url = "sqlite:///example.db" if "ALERT" not in name else "https://alerts.example/x"
                monkeypatch.setenv(name, url if name.endswith("URL") else "made-up-secret")
            for name in re.findall(r"\$\{file:([\w.]+)", body):
                (tmp_path / name).write_text("made-up-secret")
            (tmp_path / "forebay.yaml").write_text(body)
            assert forebay.Project.load(tmp_path).definition.feeds.keys() == project["feeds"].keys()


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_ci_ends_with_the_readmes_test_command():
    last = (ROOT / ".ci/run").read_text().splitlines()[-1]
    assert "pytest" in last
    assert f"```sh\n{last}\n```" in (ROOT / "README.md").read_text()


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in MANUAL if f"]({named(page)})" not in readme] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings}


def options_of(command):
    return {name for one in command.params for name in one.opts if name.startswith("--")}


@pytest.mark.parametrize("name", COMMANDS.commands)
def test_each_command_and_option_is_documented(name):
    reference = (ROOT / "docs/commands.md").read_text()
    shared = reference.partition("## Options of several commands")[2].partition("\n## ")[0]
    own = reference.partition(f"\n### {name}\n")[2].partition("\n#")[0]
    assert f"forebay {name}" in own
    if name == "compare":
        own += (ROOT / "docs/compare.md").read_text()
    mentioned = set(re.findall(r"--[a-z-]+", own + shared))
    # compare's options come in pairs, which the manual describes once.
    mentioned |= {one.replace("--source-", "--target-") for one in mentioned}
    mentioned |= {one.replace("--target-", "--source-") for one in mentioned}
    assert options_of(COMMANDS.commands[name]) | options_of(COMMANDS) <= mentioned


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_commands_that_the_manual_names_exist(page):
    for name, rest in re.findall(r"(?:^|`|\$ )forebay ([a-z]+)([^`\n#|]*)", page.read_text(), re.M):
        known = options_of(COMMANDS.commands[name]) | options_of(COMMANDS) | {"--help"}
        assert set(re.findall(r"--[a-z-]+", rest)) <= known, f"forebay {name}{rest}"


def test_each_key_of_the_project_file_is_documented():
    schema = json_schema()
    models = [one for model in schema["$defs"].values() for one in model.get("anyOf", [model])]
    keys = {key for model in (schema, *models) for key in model.get("properties", ())}
    manual = "\n".join(page.read_text() for page in MANUAL)
    blocks = [body for _, _, body in FENCE.findall(manual)]
    code = " ".join([*blocks, *re.findall(r"`([^`\n]+)`", FENCE.sub("", manual))])
    assert len(keys) > 80
    assert sorted(keys - set(re.findall(r"\w+", code))) == []


def test_the_python_api_is_documented():
    words = set(re.findall(r"\w+", (ROOT / "docs/python.md").read_text()))
    methods = [one for name, one in inspect.getmembers(forebay.Project) if name[0] != "_"]
    arguments = {name for one in methods for name in inspect.signature(one).parameters} - {"self"}
    assert all(getattr(forebay, name) for name in forebay.__all__)
    assert not {*forebay.__all__, *(one.__name__ for one in methods), *arguments} - words
