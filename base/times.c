#include "base/times.h"

#include <time.h>

#define TIMESTAMP_FORMAT "%Y-%m-%dT%H:%M:%SZ"

struct timestamp timestamp_of(uint64_t seconds)
{
    struct timestamp stamp = {""};
    struct tm parts;
    if (gmtime_r(&(time_t){(time_t)seconds}, &parts))
        (void)strftime(stamp.text, sizeof stamp.text, TIMESTAMP_FORMAT, &parts);
    return stamp;
}

bool timestamp_parse(const char *text, uint64_t *seconds)
{
    struct tm parts = {0};
    time_t moment = strptime(text, TIMESTAMP_FORMAT, &parts) ? timegm(&parts) : 0;
    *seconds = (uint64_t)moment;
    return moment > 0 && strcmp(timestamp_of(*seconds).text, text) == 0;
}

bool span_parse(const char *text, uint64_t *seconds)
{
    static const uint64_t units[] = {1, 60, 3600, 86400};
    size_t digits = strspn(text, "0123456789");
    int unit = str_choice("s|m|h|d", str_from(text + digits));
    if (unit < 0 || !str_to_u64((struct str){text, digits}, UINT32_MAX, seconds))
        return false;
    *seconds *= units[unit];
    return true;
}
