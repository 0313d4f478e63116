/* Gathers gcov's counters on pages of their own, in an order that all programs share. */
SECTIONS
{
    .counters (NOLOAD) : ALIGN(65536) {
        counters_start = .;
        KEEP(*(.bss.__gcov0.*))
        . = ALIGN(65536);
        counters_end = .;
    }
}
INSERT BEFORE .bss;
