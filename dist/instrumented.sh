# shellcheck shell=bash
# Runs the tests on builds that report on themselves, through the file of tests/tally/tally.h.

# Makes an empty tally of $2 bytes in build/$1, and has the rig use that folder's executable.
use_build() {
    export ULTARI=$PWD/build/$1/ultari ULTARI_TALLY=$PWD/build/$1/tally
    install -m 666 /dev/null "$ULTARI_TALLY"
    truncate -s "$2" "$ULTARI_TALLY"
}

# Arguments select end-to-end tests, and leave out the unit tests.
run_sanitized() {
    (($#)) || run_unit_tests
    run_make build/sanitize/ultari
    use_build sanitize 1M
    run_e2e_tests "$@"
    tail -c +9 "$ULTARI_TALLY" | tr -d '\0' >build/sanitize/reports.txt
    if [[ -s build/sanitize/reports.txt ]]; then
        head -n 60 build/sanitize/reports.txt
        say "the sanitizers reported; all of it is in build/sanitize/reports.txt"
        FAILED=$((FAILED + 1))
    fi
}

count_unit_tests() {
    local program programs
    mapfile -t programs < <(unit_programs "$@" | sed 's|/unit/|/coverage/|')
    ((${#programs[@]})) || return 0
    run_make "${programs[@]}"
    for program in "${programs[@]}"; do
        local status=0
        "$program" "$@" >"$program.log" 2>&1 || { status=$? && cat "$program.log"; }
        tally "$program.log" "$status"
    done
}

report_coverage() {
    local notes
    find build/coverage -name '*.gcda' -delete
    build/coverage/dump
    mapfile -t notes < <(find build/coverage -name '*.gcda' | sort)
    gcov --stdout "${notes[@]}" >build/coverage/lines.txt
    awk -f dist/coverage.awk build/coverage/lines.txt
    say "build/coverage/lines.txt has each line's count, or ##### if it never ran"
}

# Words select unit and end-to-end tests; paths and options, end-to-end tests alone.
run_coverage() {
    run_make build/coverage/ultari build/coverage/dump
    use_build coverage "$(size -A build/coverage/dump | awk '$1 == ".counters" { print $2 }')"
    [[ $* == */* || ${1:-} == -* ]] || count_unit_tests "$@"
    run_e2e_tests "$@"
    report_coverage
    finish_tests
}
