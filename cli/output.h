/* What commands print. All text is escaped on its way out, so it may come from anyone. */
#pragma once

#include "base/json.h"
#include "cli/command.h"

#include <stdio.h>

/* For a command's list of flags. */
#define OUTPUT_FLAG \
    { \
        .name = "output", .letter = 'o', .value = "FORMAT", .choices = "table|yaml|json", \
        .help = "Print a table (the default), yaml or json" \
    }

/* If -o asks for JSON or YAML, prints the value so and returns true. */
bool output_structured(const struct args *args, yyjson_val *value);
void output_json(yyjson_val *value);
void output_yaml(yyjson_val *value);

/* Prints one line; the newline is added. */
PRINTF(2, 3) void output_line(FILE *to, const char *format, ...);
/* Prints text of several lines to stdout, each after `indent` spaces. */
void output_block(struct str text, int indent);

/* Columns as wide as their widest cell. The first row is the heading.
 *
 *     struct table table = {.arena = &args->arena};
 *     TABLE_ROW(&table, "NAME", "AGE");
 *     TABLE_ROW(&table, name, age);
 *     table_print(&table);
 */
struct table {
    struct arena *arena;
    const char **cells;
    size_t count, columns;
};

#define TABLE_ROW(table, ...) \
    table_add(table, (const char *const[]){__VA_ARGS__}, \
              ARRAY_LEN(((const char *const[]){__VA_ARGS__})))
void table_add(struct table *table, const char *const *cells, size_t count);
void table_print(const struct table *table);
