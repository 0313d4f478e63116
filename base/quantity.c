#include "base/quantity.h"

#include <stdlib.h>
#include <string.h>

struct unit {
    const char *suffix;
    double factor;
};

static uint64_t read_in(const struct unit *units, const char *text)
{
    char *suffix;
    double number = strtod(text, &suffix);
    if (suffix != text + strspn(text, "0123456789."))
        return 0;
    while (units->suffix && strcmp(units->suffix, suffix) != 0)
        units++;
    number *= units->factor;
    /* The nearest double may lie just below a whole number. */
    return number < 0x1p62 ? (uint64_t)(number + (number < 1e11 ? number * 1e-12 : 0.1)) : 0;
}

uint64_t quantity_cpu_millis(const char *text)
{
    static const struct unit units[] = {{"", 1000}, {"m", 1}, {0}};
    return read_in(units, text);
}

uint64_t quantity_bytes(const char *text)
{
    static const struct unit units[] = {
        {"", 1},        {"k", 1e3},     {"K", 1e3},     {"M", 1e6},     {"G", 1e9}, {"T", 1e12},
        {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}, {0},
    };
    return read_in(units, text);
}
