"""What commands cost on a job and on one ten times its size.

Such a measure has a TITLE and jobs(meter, scale). That makes inputs in proportion to scale, for an
instance of its own, and gives each command to the meter under a label that does not depend on it.
"""

import json
import resource
import time
from contextlib import closing

import processes
from rig.gateway import Gateway

SCALES = (1, 10)
TIME = "/usr/bin/time"  # a child of ours would inherit our peak memory


class Meter:
    def __init__(self, bench):
        self.bench, self.ultari, self.costs = bench, bench.ultari(), {}
        self._others = processes.running()
        self._gateway = Gateway(self.ultari).pid()

    def save(self, name, content):
        """Writes text, or anything else as JSON, in the work directory. Returns the name."""
        path = self.ultari.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return name

    def call(self, label, *arguments, **options):
        self.program(label, self.ultari.path, *arguments, **options)

    def api(self, label, method, path, body=None):
        curl = ["curl", "-fsS", "--unix-socket", self.ultari.state / "gateway.sock", "-X", method]
        curl += ["--data-binary", "@" + self.save("body.json", body)] if body else []
        self.program(label, *curl, f"http://ultari{path}")

    def program(self, label, *argv, status=0, finish=lambda process: None, **options):
        """Runs it to its end, which finish() may bring about."""
        output, errors, peak = (self.ultari.folder / name for name in ("out", "errors", "peak"))
        command = [TIME, "-q", "-f%M", "-o", peak, *argv]
        before = self._clocks()
        with output.open("w") as stdout, errors.open("w") as stderr:
            options = {"stdout": stdout, "stderr": stderr} | options
            process = options.pop("spawn", self.ultari.spawn)(*command, **options)
            finish(process)
            if process.wait() != status:
                raise RuntimeError(f"{label}: exit {process.returncode}: {errors.read_text()}")
        time.sleep(0.02)  # lets the gateway and the supervisor finish
        own, gateway, behind = (1000 * (b - a) for a, b in zip(before, self._clocks(), strict=True))
        self.costs[label] = {
            "cpu_ms": own + max(behind, gateway),  # a sandbox that ends takes its time with it
            "gateway_ms": gateway,
            "peak_mib": int(peak.read_text()) / 1024,
            "background_mib": processes.largest_peak(self._background()) / 2**20,
        }

    def _background(self):
        return processes.running() - self._others

    def _clocks(self):
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return (
            usage.ru_utime + usage.ru_stime,
            processes.own_seconds(self._gateway),
            sum(map(processes.seconds_with_children, self._background())),
        )


def take(measure, bench):
    costs = []
    for scale in SCALES:
        with closing(bench):
            meter = Meter(bench)
            measure.jobs(meter, scale)
        costs.append(meter.costs)
    results = {label: {"1x": costs[0][label], "10x": costs[1][label]} for label in costs[0]}
    return {"title": measure.TITLE, "results": results}


def show(outcome):
    print(f"\n{outcome['title']}")
    print(f"{'':36}{'CPU ms':^24}{'gateway ms':>11}{'peak MiB':^16}{'background MiB':^16}")
    print(f"{'':36}{'1x':>8}{'10x':>8}{'growth':>8}{'10x':>11}{'1x     10x':>16}{'1x     10x':>16}")
    for label, result in outcome["results"].items():
        small, large = result["1x"], result["10x"]
        row = f"  {label:34}{small['cpu_ms']:8.1f}{large['cpu_ms']:8.1f}"
        row += f"{large['cpu_ms'] / small['cpu_ms']:8.1f}{large['gateway_ms']:11.1f}"
        for key in ("peak_mib", "background_mib"):
            row += f"{small[key]:8.1f}{large[key]:8.1f}"
        print(row, flush=True)
