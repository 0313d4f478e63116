#include "drivers/driver.h"
#include "tests/unit/check.h"

/* The supervisor calls it only once proposals are on, which a driver's own tests may never do. */
TEST(every_driver_can_add_late_files)
{
    for (const struct driver *const *driver = drivers; *driver; driver++)
        CHECK((*driver)->add_late_files || driver_is_remote(*driver));
}
