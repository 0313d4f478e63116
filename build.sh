#!/bin/bash
# Builds, tests and checks Ultari. docs/building.md is the manual.
cd "$(dirname "$(realpath "$0")")" || exit
. dist/common.sh
. dist/packages.sh
. dist/libraries.sh
. dist/kernel.sh
. dist/test.sh
. dist/lint.sh
. dist/fuzz.sh
. dist/instrumented.sh

usage() {
    cat <<'END'
usage: ./build.sh                                    write build/ultari
       ./build.sh test [unit|e2e|quick] [FILTER...]  run tests
       ./build.sh test sanitize [FILTER...]          run them on a sanitized build
       ./build.sh coverage [FILTER...]               report the lines that they run
       ./build.sh bench [ARG...]                     run benchmarks
       ./build.sh fuzz [SECONDS|--quick] [TARGET...]  run the fuzzers
       ./build.sh lint [FILE...]                     run the linters
       ./build.sh format [FILE...]                   lay out C files
       ./build.sh kernel                             fetch a guest kernel, and print its path
       ./build.sh clean                              remove build/
END
}

run_make() {
    need_libraries
    need_packages build
    make -s -f dist/Makefile -j "$JOBS" --output-sync "$@"
}

run_bench() {
    run_make build/ultari build/decide
    need_packages e2e bench
    exec tests/bench/run "$@"
}

case ${1:-} in
'') run_make ;;
test) run_tests "${@:2}" ;;
coverage) run_coverage "${@:2}" ;;
bench) run_bench "${@:2}" ;;
fuzz) run_fuzz "${@:2}" ;;
lint) run_lint "${@:2}" ;;
format) run_format "${@:2}" ;;
kernel) need_kernel ;;
clean) rm -rf build ;;
help | -h | --help) usage ;;
*)
    say "there is no command '$1'"
    usage >&2
    exit 2
    ;;
esac
