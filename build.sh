#!/bin/bash
# Builds, tests and checks Ultari. docs/building.md is the manual.
CALLED_FROM=$PWD
cd "$(dirname "$(realpath "$0")")" || exit
. dist/common.sh
. dist/packages.sh
. dist/libraries.sh
. dist/kernel.sh
. dist/test.sh
. dist/lint.sh
. dist/fuzz.sh
. dist/instrumented.sh
. dist/release.sh

usage() {
    cat <<'END'
usage: ./build.sh                                    write build/ultari
       ./build.sh install [--prefix DIR] [--link NAME]...
       ./build.sh uninstall [--prefix DIR]
       ./build.sh dist [x86_64|aarch64]...           write packages into build/dist
       ./build.sh bundle                             write a source archive that builds offline
       ./build.sh test [unit|e2e|quick] [FILTER...]  run tests
       ./build.sh test sanitize [FILTER...]          run them on a sanitized build
       ./build.sh test aarch64 [FILTER...]           run the unit tests under qemu-user
       ./build.sh test kubernetes [PYTEST_ARG...]    test that driver on a real cluster
       ./build.sh test release [PYTEST_ARG...]       prove the packages in fresh roots
       ./build.sh test endurance                     500 kills, and a million requests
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
install) run_install "${@:2}" ;;
uninstall) run_installer dist/install.sh --uninstall "${@:2}" ;;
dist) run_dist "${@:2}" ;;
bundle) run_bundle ;;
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
