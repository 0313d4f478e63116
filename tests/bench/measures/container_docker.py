"""From starting the command to its exit, beside `docker run --rm --network none` on one image."""

import containers

TITLE = "Start and end a sandbox that runs `true`, on Docker"
UNIT = "ms"


def contenders(bench):
    return containers.start_samplers(bench, "docker")
