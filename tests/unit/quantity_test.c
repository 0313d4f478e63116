#include "base/quantity.h"
#include "tests/unit/check.h"

TEST(a_quantity_is_a_decimal_number_and_a_unit)
{
    CHECK_INT(quantity_cpu_millis("2.5"), 2500);
    CHECK_INT(quantity_cpu_millis("1.001"), 1001);
    CHECK_INT(quantity_cpu_millis("500m"), 500);
    CHECK_INT(quantity_bytes("512Mi"), 512 << 20);
    CHECK_INT(quantity_bytes("8.2G"), 8200000000);
    CHECK_INT(quantity_bytes("1024Ti"), (int64_t)1 << 50);
    static const char *const bad[] = {"", "Mi", "-1", "1e3", "0x10", "1 G", "1m", "9999999Ti"};
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        CHECK_INT(quantity_bytes(bad[i]), 0);
}
