"""Nearly all of it is system calls on files, which a fence could tax the most."""

import laptop
import work

TITLE = "`git status` in a checkout of 300,000 files"
UNIT = "ms"


def contenders(bench):
    ultari = bench.ultari()
    laptop.furnish(ultari)
    laptop.check_out(ultari)
    return work.contenders(ultari, 'changes=$(git status --porcelain) && [ -z "$changes" ]')
