# shellcheck shell=bash
# Runs the fuzz targets of tests/fuzz/.

FUZZER=build/fuzz/fuzz
FUZZ_LIMITS=(-max_len=8192 -rss_limit_mb=2048 -timeout=60)
QUICK_RUNS=5000

# Runs target $1 on its seeds, with the other arguments for libFuzzer. Shows why if it fails.
fuzz_target() {
    local target=$1 folder=build/fuzz/runs/$1
    rm -rf "$folder/seeds"
    mkdir -p "$folder/seeds"
    "$FUZZER" "$target" --seeds "$folder/seeds" || return
    # A list, since the order of a folder is the file system's.
    (IFS=, && set -- "$folder"/seeds/* && printf %s "$*") >"$folder/seeds.txt"
    "$FUZZER" "$target" "${FUZZ_LIMITS[@]}" -seed_inputs="@$folder/seeds.txt" \
        -artifact_prefix="$folder/" "${@:2}" >"$folder/log" 2>&1 && return
    echo "FAIL fuzz.$target; to repeat it: $FUZZER $target FILE"
    grep -av '^#[0-9]' "$folder/log" | tail -n 70
    return 1
}

# With no feedback from compared values, which can be addresses, each run tries the same inputs.
fuzz_quickly() {
    fuzz_target "$1" -seed=1 -runs="$QUICK_RUNS" -use_cmp=0 -use_memmem=0 -reload=0
}

fuzz_at_length() {
    mkdir -p "$CACHE/fuzz/$1"
    fuzz_target "$1" --cpu="$FUZZ_SECONDS" -print_final_stats=1 "$CACHE/fuzz/$1" || return
    awk -v target="$1" -v seconds="$FUZZ_SECONDS" '
        $3 == "cov:" { edges = $4 }
        $1 == "stat::number_of_executed_units:" { inputs = $2 }
        END { print target ": " inputs " inputs in " seconds " s of CPU reached " edges " edges" }
    ' "build/fuzz/runs/$1/log"
}

# Gives the function $1 each of the named targets, or else all, $JOBS at a time.
fuzz_each() {
    local way=$1 target targets=("${@:2}") passed=0
    need_packages fuzz
    unset DEBUGINFOD_URLS # or the symbolizer asks those servers
    run_make "$FUZZER"
    ((${#targets[@]})) || mapfile -t targets < <("$FUZZER" --list | sort)
    for target in "${targets[@]}"; do
        "$FUZZER" --list | grep -xF -- "$target" >/dev/null ||
            die "there is no fuzz target '$target'; use one of: $("$FUZZER" --list | sort | xargs)"
    done
    for target in "${targets[@]}"; do
        (($(jobs -pr | wc -l) < JOBS)) || wait -n || true
        rm -f "build/fuzz/runs/$target/passed"
        { "$way" "$target" && touch "build/fuzz/runs/$target/passed"; } &
    done
    wait
    for target in "${targets[@]}"; do
        [[ ! -e build/fuzz/runs/$target/passed ]] || passed=$((passed + 1))
    done
    echo "$passed passed, $((${#targets[@]} - passed)) failed"
    ((passed == ${#targets[@]}))
}

run_fuzz() {
    FUZZ_SECONDS=60
    case ${1:-} in
    --quick)
        FUZZER=build/fuzz/quick
        fuzz_each fuzz_quickly "${@:2}"
        ;;
    [1-9]*)
        [[ $1 =~ ^[0-9]{1,8}$ ]] || die "'$1' is not a number of seconds; write one such as 600"
        FUZZ_SECONDS=$1
        fuzz_each fuzz_at_length "${@:2}"
        ;;
    *) fuzz_each fuzz_at_length "$@" ;;
    esac
}
