# Adds up gcov's annotated sources: the share of lines that ran, by file and then by folder.

BEGIN {
    FS = ":"
}

$3 == "Source" && $2 == 0 {
    file = $4
    folder = substr(file, 1, index(file, "/"))
}

file ~ /\.c$/ && $1 ~ /^ *([0-9]+\*?|#####|=====)$/ && NF > 2 {
    ran = $1 ~ /[0-9]/
    lines[file]++
    lines[folder]++
    covered[file] += ran
    covered[folder] += ran
}

function show(pattern,    name, sorted) {
    sorted = "sort -k 5"
    for (name in lines)
        if (name ~ pattern)
            printf "%5.1f%% %5d of %5d  %s\n", 100 * covered[name] / lines[name], covered[name],
                   lines[name], name | sorted
    close(sorted)
}

END {
    show("c$")
    show("/$")
}
