# Fails if a C file includes a header from a folder that is not below its own.

BEGIN {
    layers = split("base,policy net,plugins,providers,proxy drivers,gateway supervisor,cli",
                   layer, ",")
    for (i = 1; i <= layers; i++) {
        count = split(layer[i], names, " ")
        for (j = 1; j <= count; j++)
            height[names[j]] = i
    }
}

function folder(path) {
    return path ~ /\// ? substr(path, 1, index(path, "/") - 1) : ""
}

function may_include(from, header,    to) {
    to = folder(header)
    if (from == to || from == "tests" || from == "dist" || from == "")
        return 1
    # The warden shares the fence with the workload, so it takes as little as it can.
    if (from == "warden")
        return to == "base" || header ~ /^net\/dns/
    if (to == "warden")
        return from == "cli"
    return (from in height) && (to in height) && height[to] < height[from]
}

function fault(text) {
    print FILENAME ":" FNR ": " text
    failed = 1
}

/^[ \t]*#[ \t]*include[ \t]*"/ {
    split($0, quoted, "\"")
    if (folder(quoted[2]) == "" || quoted[2] ~ /\.\//)
        fault("name \"" quoted[2] "\" from the root of the checkout")
    else if (!may_include(folder(FILENAME), quoted[2]))
        fault(folder(FILENAME) "/ may not include " quoted[2] "; includes point down only")
}

END {
    exit failed
}
