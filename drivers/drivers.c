#include "drivers/driver.h"

const struct driver *const drivers[] = {&driver_bwrap, &driver_docker,     &driver_podman,
                                        &driver_vm,    &driver_kubernetes, NULL};

const struct driver *driver_find(const char *name, struct err *err)
{
    for (const struct driver *const *driver = drivers; *driver; driver++)
        if (strcmp((*driver)->name, name) == 0)
            return *driver;
    err_set(err, "there is no driver '%.40s'; see 'ultari driver list'", name);
    return NULL;
}
