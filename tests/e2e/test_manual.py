"""The manual: its commands do what it says, and its links lead somewhere."""

import re
import shutil

import pytest

from rig import layout
from rig.advisor import Reviewer
from rig.product import wait_until

pytestmark = pytest.mark.only_as("user")

ROOT = layout.CHECKOUT
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
TOKEN = "made-up-0123456789"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def blocks(page, language):
    return [text for kind, text in FENCED.findall((ROOT / page).read_text()) if kind == language]


def typist(ultari, **variables):
    """Gives a function that runs a line in the shell of someone who has installed Ultari."""
    path = f"{ultari.home}/.local/bin:{ultari.path.parent}:{ultari.environment['PATH']}"
    environment = ultari.environment | variables | {"PATH": path}
    return lambda line: ultari.host("bash", "-c", f"exec 2>&1; {line}", env=environment)


def install_script(ultari, name, text):
    path = ultari.home / ".local/bin" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_the_readme(ultari, origin):
    """The lines of build.sh are what CI itself and `./build.sh test release` run."""
    shutil.copytree(ROOT / "examples", ultari.work / "examples")
    (ultari.work / "build").mkdir()
    (ultari.work / "build/ultari").symlink_to(ultari.path)
    (ultari.work / "Makefile").write_text("all:\n\ttouch made; curl -s https://pypi.org/ || true\n")
    install_script(ultari, "claude", 'echo "the agent has [$ANTHROPIC_API_KEY]"')
    type_in = typist(ultari, ANTHROPIC_API_KEY=TOKEN)
    lines = "".join(blocks("README.md", "sh")).splitlines()
    output = "".join(type_in(line).ok() for line in lines if not line.startswith("./build.sh"))
    assert origin.seen == ["GET api.github.com/zen", "GET pypi.org/"]
    assert (ultari.work / "made").exists()
    assert "--provider" in output and "the agent has []" in output and TOKEN not in output


def steps(page):
    """Each command of a page's sessions, with a pattern for what it is shown to print."""
    for step in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]:
        command, _, shown = step.partition("\n")
        yield command, ".*".join(map(re.escape, re.split(r"\s*\.\.\.\s*|\bID\b", shown.strip())))


def test_the_tutorial(ultari, origin):
    origin.serve("/user", {"login": "me"})
    ultari.spawn("python3", "-m", "http.server", 8000, "--bind", "127.0.0.1")
    type_in = typist(ultari, GITHUB_TOKEN=TOKEN)
    wait_until(lambda: type_in("curl -s 127.0.0.1:8000").returncode == 0, "the web server")
    for command, pattern in steps("docs/tutorial.md"):
        if " ID " in command:
            command = command.replace("ID", Reviewer(ultari, "demo").await_chunk()["id"])
        if command.startswith("ultari logs"):  # the test types faster than a person
            Reviewer(ultari, "demo").await_chunk()
            wait_until(lambda: ultari.logs("DENIED", "demo"), "the denial in the log")
        output = type_in(command).stdout
        assert re.fullmatch(pattern, output.strip(), re.S), f"{command}\n{output}"
        assert TOKEN not in output
    assert origin.seen == [f"GET api.github.com/{path}" for path in ("zen", "user", "zen")]
    assert origin.requests[1].headers["Authorization"] == f"Bearer {TOKEN}"


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    found = []
    for heading in re.findall(r"^#+ (.*)", prose(page), re.M):
        words = re.sub(r"\]\([^)]*\)|[^\w -]", "", heading.lower()).replace(" ", "-")
        found.append(words)
    return {f"{a}-{n}" if (n := found[:i].count(a)) else a for i, a in enumerate(found)}


def links(page):
    """Each as the file and the anchor that it names."""
    for target in re.findall(r"\]\(([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page))):
        file, _, anchor = target.partition("#")
        if "://" not in file:
            yield (page.parent / file).resolve() if file else page, anchor


def test_every_link_resolves():
    every = [(page.name, *link) for page in PAGES for link in links(page)]
    broken = [
        f"{name}: {file}#{anchor}"
        for name, file, anchor in every
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert len(every) > 100 and broken == []


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {readme} - {file for file, _ in links(readme)} == set()


def test_the_sources_that_pages_name_exist():
    folders = "|".join(path.parent.name for path in ROOT.glob("*/*.h")) + "|tests|dist|docs"
    source = re.compile(rf"`((?:{folders})/[a-z0-9_/*.-]+\.(?:[ch]|py|sh|lua|svg))`")
    named = {name for page in PAGES for name in source.findall(page.read_text())}
    assert named and [name for name in named if not any(ROOT.glob(name))] == []


def test_the_changelog_has_this_version():
    version = (ROOT / "dist/VERSION").read_text().strip()
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
