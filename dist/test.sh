# shellcheck shell=bash
# Runs the test suites and adds up their results.

PASSED=0 FAILED=0 SKIPPED=0
SUMMARY='^([0-9]+) passed, ([0-9]+) failed(, ([0-9]+) skipped)?$'

# Counts the suite whose output is in file $1 and whose exit status is $2. A suite that fails
# without naming a failed test, or ends without a summary, counts as one failure.
tally() {
    local failed=1
    if [[ $(tail -n 1 "$1") =~ $SUMMARY ]]; then
        PASSED=$((PASSED + BASH_REMATCH[1]))
        SKIPPED=$((SKIPPED + ${BASH_REMATCH[4]:-0}))
        failed=$((BASH_REMATCH[2] ? BASH_REMATCH[2] : $2 != 0))
    fi
    FAILED=$((FAILED + failed))
}

finish_tests() {
    echo "$PASSED passed, $FAILED failed, $SKIPPED skipped"
    ((FAILED == 0))
}

# Prints the programs that hold a test which one of the filters selects.
unit_programs() {
    local source suite names
    for source in tests/unit/*_test.c; do
        [[ -e $source ]] || continue
        suite=$(basename "$source" _test.c)
        names=$(echo "$suite." && sed -n "s/^TEST(\(.*\)).*/$suite.\1/p" "$source")
        if grep -qFf <(printf '%s\n' "$@") <<<"$names"; then
            echo "build/unit/${suite}_test"
        fi
    done
}

# Runs PROGRAMS, through the command in $EMULATOR, which may be empty, with the filters given.
run_programs() {
    local program
    # shellcheck disable=SC2016 # the inner shell expands these
    printf '%s\n' "${PROGRAMS[@]}" | xargs -P "$JOBS" -I {} \
        sh -c '$EMULATOR "$0" "$@" >"$0.log" 2>&1; echo $? >"$0.status"' {} "$@"
    for program in "${PROGRAMS[@]}"; do
        sed -E "\$s/$SUMMARY/${program##*/}: &/" "$program.log"
        tally "$program.log" "$(<"$program.status")"
    done
}

run_unit_tests() {
    mapfile -t PROGRAMS < <(unit_programs "$@")
    ((${#PROGRAMS[@]})) || return 0
    run_make "${PROGRAMS[@]}"
    EMULATOR='' run_programs "$@"
}

# The unit tests on the very objects of architecture $1's executable, with no sanitizers.
run_emulated_tests() {
    local arch=$1
    shift
    mapfile -t PROGRAMS < <(unit_programs "$@")
    ((${#PROGRAMS[@]})) || return 0
    need_packages emulation
    PROGRAMS=("${PROGRAMS[@]/unit/plain}")
    for_architecture "$arch" run_make "${PROGRAMS[@]}"
    PROGRAMS=("${PROGRAMS[@]/#/$(view_of "$arch")/}")
    EMULATOR=qemu-$arch run_programs "$@"
}

run_release_tests() {
    local status=0
    ((EUID == 0)) || die "making fresh roots takes root; run this with sudo"
    need_packages release emulation
    mkdir -p build
    tests/release/run "$@" 2>&1 | tee build/release.log || status=$?
    tally build/release.log "$status"
}

run_cluster_tests() {
    local status=0
    need_packages libraries e2e
    tests/e2e/kubernetes/install >/dev/null 2>&1 & # a failure shows when the tests ask again
    run_make
    tests/e2e/kubernetes/run "$@" 2>&1 | tee build/kubernetes.log || status=$?
    tally build/kubernetes.log "$status"
}

run_fuzz_tests() {
    local status=0
    ./build.sh fuzz --quick >build/fuzz.log 2>&1 || status=$?
    sed -E "\$s/$SUMMARY/fuzz: &/" build/fuzz.log
    tally build/fuzz.log "$status"
}

# Words select tests by name; if any argument is an option or a path, all go to pytest as given.
run_e2e_tests() {
    local status=0 options=() words='^[[:alnum:]_.]+( [[:alnum:]_.]+)*$' filter
    [[ ${1:-} == --quick ]] && options=("$1") && shift
    if [[ $* =~ $words ]]; then
        filter=$*
        set -- -k "${filter// / or }"
    fi
    run_make
    need_packages e2e
    tests/e2e/run "${options[@]}" "$@" 2>&1 | tee build/e2e.log || status=$?
    # A filter that matches nothing here may be meant for a unit test.
    [[ $# -gt 0 && $(tail -n 1 build/e2e.log) == '0 passed, 0 failed, 0 skipped' ]] && return
    tally build/e2e.log "$status"
}

run_tests() {
    # A build that breaks on the way still ends with the totals.
    trap 'FAILED=$((FAILED + 1)); finish_tests' EXIT
    case ${1:-} in
    unit) run_unit_tests "${@:2}" ;;
    e2e) run_e2e_tests "${@:2}" ;;
    sanitize) run_sanitized "${@:2}" ;;
    aarch64) run_emulated_tests aarch64 "${@:2}" ;;
    kubernetes) run_cluster_tests "${@:2}" ;;
    release) run_release_tests "${@:2}" ;;
    endurance)
        run_e2e_tests --as user --thorough -s tests/e2e/test_kills.py tests/e2e/test_soak.py \
            --kills 500 --requests 1000000 "${@:2}"
        ;;
    quick)
        run_unit_tests "${@:2}"
        run_e2e_tests --quick "${@:2}"
        ;;
    *)
        run_unit_tests "$@"
        (($#)) || run_fuzz_tests
        run_e2e_tests "$@"
        ;;
    esac
    trap - EXIT
    ((PASSED + FAILED + SKIPPED)) || die "no test matches '$*'"
    finish_tests
}
