/* Amounts of CPU and memory as Kubernetes and the command line write them: a decimal number and a
 * unit, such as 2.5, 500m or 512Mi. Each gives 0 for anything else, and rounds down. */
#pragma once

#include <stdint.h>

uint64_t quantity_cpu_millis(const char *text);
uint64_t quantity_bytes(const char *text);
