"""From starting the command to its exit, beside `podman run --rm --network none` on one image."""

import containers

TITLE = "Start and end a sandbox that runs `true`, on Podman"
UNIT = "ms"


def contenders(bench):
    return containers.start_samplers(bench, "podman")
