# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this
# Builds for another architecture in build/ARCH, a view of the checkout with its own build folder.
# There `gcc` and its kin are the cross tools, so the recipes and the Makefile need not know.

ARCHITECTURES=(x86_64 aarch64)

view_of() {
    if [[ $1 == "$ARCH" ]]; then echo .; else echo "build/$1"; fi
}

make_view() {
    local view=build/$1 entry tool
    mkdir -p "$view/build/tools"
    for entry in *; do
        [[ $entry == build ]] || ln -sfn "../../$entry" "$view/$entry"
    done
    for tool in gcc ar ranlib; do
        entry=$(command -v "$1-linux-gnu-$tool") ||
            die "there is no $1-linux-gnu-$tool; install a cross compiler, or name only $ARCH"
        ln -sfn "$entry" "$view/build/tools/$tool"
    done
}

# Runs the command $2... where it builds for architecture $1.
for_architecture() (
    local wanted=$1
    shift
    if [[ $wanted != "$ARCH" ]]; then
        need_packages "cross-$wanted"
        make_view "$wanted"
        cd "build/$wanted" || exit
        export ULTARI_BUILD_ARCH=$wanted PATH=$PWD/build/tools:$PATH
        # shellcheck source=/dev/null
        . dist/recipe.sh
        PREFIXES=()
    fi
    "$@"
)
