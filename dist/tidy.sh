#!/bin/bash
# usage: dist/tidy.sh MUSL_PREFIX FLAGS FILE
# Runs clang-tidy on FILE, unless it has passed before with the same headers and settings.
. dist/common.sh
file=$3
read -ra flags <<<"$2"

mapfile -t inputs < <(gcc "${flags[@]}" -MM -MG "$file" | grep -o '[^ ]*\.h\b')
key=$({
    echo "$@"
    stat -L -c '%s %Y' "$(command -v clang-tidy)"
    cat .clang-tidy tests/.clang-tidy "$0" "$file" "${inputs[@]}" 2>&1 || true
} | sha256sum)
passed=$CACHE/tidy/${key:0:32}
[[ -e $passed ]] && exit

[[ $file == tests/* ]] || flags+=(-nostdlibinc -isystem "$1/include")
# The analyser's default budget would take most of the time of a whole CI run.
flags+=(-Xclang -analyzer-config -Xclang max-nodes=40000)
if ! report=$(clang-tidy --quiet "$file" -- "${flags[@]}" 2>&1); then
    grep -E '(error|warning|note): ' <<<"$report" || echo "$report"
    exit 1
fi
mkdir -p "$CACHE/tidy"
touch "$passed"
