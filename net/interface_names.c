/* These replace the C library's, which ask through a Unix socket. A confined process may open none,
 * but may use route netlink. c-ares needs them for a name server such as fe80::1%wlan0. */
#include "base/str.h"

#include <errno.h>
#include <net/if.h>

unsigned if_nametoindex(const char *name)
{
    struct if_nameindex *all = if_nameindex();
    if (!all)
        return 0;
    const struct if_nameindex *each = all;
    while (each->if_index && strcmp(each->if_name, name) != 0)
        each++;
    unsigned index = each->if_index;
    if_freenameindex(all);
    errno = index ? errno : ENODEV;
    return index;
}

char *if_indextoname(unsigned index, char *name)
{
    struct if_nameindex *all = if_nameindex();
    if (!all)
        return NULL;
    const struct if_nameindex *each = all;
    while (each->if_index && each->if_index != index)
        each++;
    bool found = each->if_index && str_to_cstr(str_from(each->if_name), name, IF_NAMESIZE);
    if_freenameindex(all);
    errno = found ? errno : ENXIO;
    return found ? name : NULL;
}
