# Fails if a C file includes a header from a folder that is not below its own.

# Lowest first. Folders of one layer may not include each other.
function stack(parent, order,    layers, layer, count, names, i, j) {
    layers = split(order, layer, ",")
    for (i = 1; i <= layers; i++) {
        count = split(layer[i], names, " ")
        for (j = 1; j <= count; j++)
            height[parent names[j]] = i
    }
}

BEGIN {
    stack("", "base,policy net,plugins,providers,proxy drivers,gateway supervisor,cli")
    stack("cli/", "access mirrors provider review term,launch,policy verify,srt")
    stack("drivers/", "image,fence,git,keeper,carrier,engine vm,kubernetes")
}

# The first `depth` folders of the path, or "" if it has fewer.
function folder(path, depth,    parts) {
    if (split(path, parts, "/") <= depth)
        return ""
    return depth == 1 ? parts[1] : parts[1] "/" parts[2]
}

function is_below(to, from) {
    return (from in height) && (to in height) && height[to] < height[from]
}

# A folder's own files and its subfolders see each other, but what drivers share knows no driver.
function may_include_within(from, to) {
    if (from == "")
        return to !~ /^drivers\/(engine|vm|kubernetes)$/
    return to == "" || from == to || is_below(to, from)
}

function may_include(file, header,    from, to) {
    from = folder(file, 1)
    to = folder(header, 1)
    if (from == "tests" || from == "dist" || from == "")
        return 1
    if (from == to)
        return may_include_within(folder(file, 2), folder(header, 2))
    # The warden shares the fence with the workload, so it takes as little as it can.
    if (from == "warden")
        return to == "base" || header ~ /^net\/dns/
    return to == "warden" ? from == "cli" : is_below(to, from)
}

function fault(text) {
    print FILENAME ":" FNR ": " text
    failed = 1
}

/^[ \t]*#[ \t]*include[ \t]*"/ {
    split($0, quoted, "\"")
    if (folder(quoted[2], 1) == "" || quoted[2] ~ /\.\//)
        fault("name \"" quoted[2] "\" from the root of the checkout")
    else if (!may_include(FILENAME, quoted[2]))
        fault("may not include " quoted[2] "; includes point down only, as dist/includes.awk has it")
}

END {
    exit failed
}
