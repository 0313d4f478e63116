"""Nearly all of it is system calls on files, which a fence could tax the most."""

import functools

import laptop
import work

TITLE = "`git status` in a checkout of 300,000 files"
UNIT = "ms"
ROUNDS = 3

STATUS = 'changes=$(git status --porcelain) && [ -z "$changes" ]'


def contenders(bench):
    ultari = bench.ultari()
    laptop.furnish(ultari)
    laptop.check_out(ultari)
    samplers = work.contenders(ultari, STATUS, before=STATUS)
    return samplers | {"after host": functools.partial(samplers["ultari"], before=":")}
