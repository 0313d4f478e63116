"""Repositories on the host."""


def host(ultari, script, **options):
    return ultari.host("sh", "-ec", script, **options).ok()


def make_repository(ultari, folder):
    """With one commit, "first", of the file "a" on the branch "main"."""
    folder.mkdir(exist_ok=True)
    host(
        ultari,
        "git init -qb main; git config user.name Test; git config user.email test@example.com;"
        "echo one > a; git add a; git commit -qm first",
        cwd=folder,
    )
    return folder


def add_submodule(ultari, path):
    """Returns the repository that it is a clone of."""
    library = make_repository(ultari, ultari.folder / "library")
    host(
        ultari,
        f"git -c protocol.file.allow=always submodule -q add {library} {path}; git commit -qm sub;"
        f"cd {path}; git config user.name Test; git config user.email test@example.com",
    )
    return library
