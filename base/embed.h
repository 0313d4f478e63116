/* EMBED(name, "path") makes `name` the text of a file, with a terminator. The path is from the
 * root, and dist/Makefile must list the file as something that the object depends on. */
#pragma once

#define EMBED(symbol, path) \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
    extern const char(symbol)[] __attribute__((visibility("hidden")));
