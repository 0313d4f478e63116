"""Toolchains under the user's home: what `ultari run` shares of them, and what it does not."""

import shutil
import sys

import pytest

from rig.policies import files, program

SECRET = "made-up-token"


def put(ultari, name, text=SECRET):
    path = ultari.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def script(ultari, name, body):
    return put(ultari, name, f"#!/bin/sh\n{body}\n")


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def on_path(ultari, *folders):
    ultari.environment["PATH"] = ":".join(
        [*(str(ultari.home / folder) for folder in folders), ultari.environment["PATH"]]
    )


@pytest.mark.parametrize("linked_home", [False, True])
def test_they_work_read_only_and_without_their_credentials(ultari, linked_home):
    if linked_home:
        link(ultari.folder / "alias", ultari.home)
        ultari.home = ultari.folder / "alias"
        ultari.environment["HOME"] = str(ultari.home)
    node, site = ".nvm/versions/node/v22", ".local/lib/python3.%d" % sys.version_info.minor
    script(ultari, f"{node}/lib/node_modules/npm/cli.js", "echo npm")
    link(ultari.home / node / "bin/npm", "../lib/node_modules/npm/cli.js")
    script(ultari, ".pyenv/shims/snake", 'exec "$PYENV_ROOT/versions/$PYENV_VERSION/bin/snake"')
    script(ultari, ".pyenv/versions/3/bin/snake", "echo pyenv")
    script(ultari, ".cargo/bin/cargo", 'cat "$RUSTUP_HOME/settings.toml"; mkdir ~/.cargo')
    put(ultari, ".rustup/settings.toml", "rustup\n")
    put(ultari, ".local/bin/tool", "#!/usr/bin/python3\nimport mine\n")
    put(ultari, f"{site}/site-packages/mine.py", "print('pip')")
    script(ultari, ".local/share/uv/tools/ruff/bin/ruff", "echo uv")
    link(ultari.home / ".local/bin/ruff", ultari.home / ".local/share/uv/tools/ruff/bin/ruff")
    script(ultari, "sdk/go1/bin/go", 'cat "$GOROOT/src/x" "$GOROOT/go.env"')
    put(ultari, "sdk/go1/src/x", "g")
    put(ultari, "sdk/go1/go.env", "o\n")
    script(ultari, ".sdkman/candidates/java/21/bin/java", 'cat "$JAVA_HOME/lib/x"')
    put(ultari, ".sdkman/candidates/java/21/lib/x", "sdkman\n")
    link(ultari.home / ".sdkman/candidates/java/current", "21")
    script(ultari, "envs/a/bin/python", "echo venv")
    script(ultari, "bin/own", "echo own")
    for name in f"""{node}/etc/npmrc .npmrc .pyenv/versions/3/pip.conf .cargo/credentials.toml
            .cargo/config.toml .local/share/uv/credentials/credentials.toml .local/token lib/token
            .asdf/installs/python/3/pip.conf
            .local/share/keyrings/login envs/a/pip.conf envs/a/.env Downloads/token""".split():
        put(ultari, name)
    on_path(ultari, "", "bin/", "Downloads", f"{node}/bin", ".pyenv/shims", ".cargo/bin", "gone")
    on_path(ultari, ".local/bin", "sdk/go1/bin", ".sdkman/candidates/java/current/bin")
    on_path(ultari, "envs/a/bin", ".asdf/shims")
    ultari.environment |= {
        "PYENV_VERSION": "3",
        "GOROOT": str(ultari.home / "sdk/go1"),
        "JAVA_HOME": str(ultari.home / ".sdkman/candidates/java/current"),
    }
    result = ultari.sh(
        """
        set -e; npm; snake; cargo; tool; ruff; go; java; python; own
        grep -r made-up "$1/" || echo hidden
        touch "$1/.cargo/bin/x" "$1/.pyenv/x" "$1/.local/bin/x" 2>&1 | grep -c Read-only
        """,
        ultari.home,
    )
    assert result.ok().split() == "npm pyenv rustup pip uv go sdkman venv own hidden 3".split()
    assert result.stderr == ""
    assert ultari.run("tool", flags=("--fresh-home",)).ok() == "pip\n"
    denying = files()
    denying["filesystem_policy"]["deny_read"] = ["~/bin"]
    assert ultari.run("own", policy=denying).returncode == 127
    assert ultari.sh("own", flags=("--no-toolchains",)).returncode == 127


def test_the_command_comes_in_with_its_interpreter_from_anywhere(ultari):
    interpreter = ultari.home / "runtime/own-sh"
    command = put(ultari, "scripts/hello", f"#!{interpreter}\nls {ultari.home}/*\n")
    put(ultari, "scripts/token")
    put(ultari, "runtime/token")
    shutil.copy("/bin/sh", interpreter)
    on_path(ultari, "scripts")
    for name in ("hello", command):
        listed = ultari.run(name).ok()
        assert "own-sh" in listed and "token" not in listed


def test_links_that_a_sandbox_may_have_left_bring_in_only_a_python(ultari):
    script(ultari, "pythons/3/bin/python3", "echo base")
    put(ultari, "private/bin/token")
    put(ultari, "other/.venv/bin/activate", "")
    link(ultari.home / "other/.venv/lib", ultari.home / "private")
    link(ultari.work / "bin", ultari.home / "private/bin")
    link(ultari.work / "env/python", ultari.home / "private/bin/token")
    link(ultari.work / ".venv/bin/python", ultari.home / "pythons/3/bin/python3")
    on_path(ultari, "other/.venv/bin", ultari.work / "bin", ultari.work / "env")
    result = ultari.sh('.venv/bin/python; touch .venv/bin/new; ls "$1"', ultari.home)
    assert result.ok().split() == ["base", "other", "pythons"]
    assert (ultari.work / ".venv/bin/new").exists()
    assert ultari.run(ultari.work / "env/python").returncode == 127


@pytest.mark.slow
def test_uv_makes_an_environment_and_keeps_its_cache(ultari):
    real = ultari.home / ".local/bin/uv"
    real.parent.mkdir(parents=True)
    (ultari.home / ".local/share/uv/python").mkdir(parents=True)
    shutil.copy(program("uv"), real)
    on_path(ultari, ".local/bin")
    ultari.run("uv", "venv").ok()
    output = ultari.sh("ls ~/.cache/uv; uv run python -c 'import sys; print(sys.prefix)'").ok()
    real.unlink()
    assert "CACHEDIR.TAG" in output and output.endswith(f"{ultari.work}/.venv\n")
