# shellcheck shell=bash
# Runs each linter on the files of its language.

# Sorts the given files and folders, or the whole checkout, into an array for each language.
sort_files() {
    local file first_line
    C_FILES=() SHELL_FILES=() PYTHON_FILES=() LUA_FILES=()
    for file; do
        [[ -e $file ]] || die "there is no file '$file'; name it from the root of the checkout"
    done
    while IFS= read -r -d '' file; do
        file=${file#./} first_line=
        [[ -x $file ]] && { read -r first_line <"$file" || true; }
        case $file:$first_line in
        *.[ch]:*) C_FILES+=("$file") ;;
        *.sh:* | *:#!*sh) SHELL_FILES+=("$file") ;;
        *.py:* | *:#!*python*) PYTHON_FILES+=("$file") ;;
        *.lua:*) LUA_FILES+=("$file") ;;
        esac
    done < <(find "${@:-.}" \( -path ./build -o -name .git \) -prune -o -type f -print0 | sort -z)
}

run_format() {
    need_packages lint
    sort_files "$@"
    ((${#C_FILES[@]} == 0)) || clang-format -i "${C_FILES[@]}"
}

lint_c() {
    local status=0
    clang-format --dry-run --Werror "$@" || status=1
    awk -f dist/includes.awk "$@" || status=1
    printf '%s\n' "$@" | sed -n '/\.c$/p' |
        xargs -r -d '\n' -P "$JOBS" -n 1 dist/tidy.sh "${PREFIXES[musl]}" "$LINT_FLAGS" || status=1
    return "$status"
}

run_lint() {
    local failed=()
    need_packages build lint
    need_libraries
    LINT_FLAGS=$(run_make lint-flags)
    sort_files "$@"
    ((${#C_FILES[@]} == 0)) || lint_c "${C_FILES[@]}" || failed+=(C)
    ((${#SHELL_FILES[@]} == 0)) || shellcheck -x "${SHELL_FILES[@]}" || failed+=(shell)
    ((${#PYTHON_FILES[@]} == 0)) || /usr/bin/flake8 "${PYTHON_FILES[@]}" || failed+=(Python)
    ((${#LUA_FILES[@]} == 0)) || luacheck -q "${LUA_FILES[@]}" || failed+=(Lua)
    ((${#failed[@]} == 0)) || die "lint found faults in: ${failed[*]}"
    say "lint is clean"
}
