"""The commands that read a log."""

import subprocess

import inputs

TITLE = "Logs of 100,000 and 1,000,000 lines"

RULES = 100


def jobs(meter, scale):
    ultari, lines = meter.ultari, 100_000 * scale
    ultari.run("true", name="box", policy=inputs.mixed_policy(RULES)).ok()
    (ultari.state / "sandboxes/box/sandbox.log.1").write_text(inputs.request_log(lines, RULES))

    meter.call("logs", "logs", "box")
    meter.call("logs, every line", "logs", "box", "-n", 2 * lines)
    for option in ("--level warn", "--level error", "--since 5m", "--source gateway"):
        meter.call(f"logs {option}", "logs", "box", *option.split())
    meter.call("logs --tail", "logs", "box", "--tail", stdout=subprocess.PIPE, finish=hang_up)
    meter.api("API: logs, 10,000 lines", "GET", "/v1/sandboxes/box/logs?lines=10000")
    meter.api("API: logs, level=error", "GET", "/v1/sandboxes/box/logs?level=error")
    other = meter.save("other.json", inputs.mixed_policy(RULES // 2))
    meter.call("policy replay", "policy", "replay", "box", "--policy", other)
    meter.call("policy suggest", "policy", "suggest", "box")


def hang_up(process):
    for _ in range(200):
        process.stdout.readline()
    process.stdout.close()
