"""The commands whose cost may grow with what the gateway keeps."""

TITLE = "3 and 30 providers and running sandboxes; 30 and 300 profiles and past runs"

PROFILE = """return {
  id = "ID", display_name = "ID", binaries = {"@curl"},
  credentials = {{name = "key", env_vars = {"KEY_ID"}}},
  endpoints = {{host = "ID.example.com", port = 443, protocol = "rest", access = "read-only"}},
  configure = function(p) return {env = {REGION_ID = p.config.region}} end,
}"""


def jobs(meter, scale):
    providers = add_providers(meter, 30 * scale, 3 * scale)
    ultari = meter.ultari
    for _ in range(30 * scale):
        ultari.run("true").ok()
    for _ in range(3 * scale):
        ultari.create(flags=["--detach", "--provider", "p0", "--label", "team=a"]).ok()
    meter.call("run, with every provider", "run", *providers, "--", "true")
    meter.call("sandbox provider attach", "sandbox", "provider", "attach", ultari.name, "p1")
    changes = ["--credential", "KEY_p0=another-made-up-key", "--config", "region=b", "--wait"]
    meter.call("provider update, all use it", "provider", "update", "p0", *changes)
    meter.call("sandbox list", "sandbox", "list", "--all")
    meter.api("API: list sandboxes", "GET", "/v1/sandboxes?selector=team=a")
    setting = ["--key", "hold_denials", "--value", "true"]
    meter.call("settings set --global", "settings", "set", "--global", "--yes", *setting)
    meter.call("sandbox delete --all", "sandbox", "delete", "--all")


def add_providers(meter, profiles, count):
    """Returns the flags that attach them."""
    for n in range(profiles):
        meter.save(f"profiles/p{n}.lua", PROFILE.replace("ID", f"p{n}"))
    meter.call("profile import", "profile", "import", "--from", "profiles")
    meter.call("profile list", "profile", "list")
    names = [f"p{n}" for n in range(count)]
    for name in names:
        values = ["--credential", f"KEY_{name}=a-made-up-key-{name}", "--config", "region=a"]
        meter.call("provider create", "provider", "create", "--name", name, "--type", name, *values)
    meter.call("provider list", "provider", "list")
    return [f"--provider={name}" for name in names]
