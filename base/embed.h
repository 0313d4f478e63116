/* EMBED(name, "path") makes `name` the text of a file, with a terminator. The path is from the
 * root, and dist/Makefile must list the file as something that the object depends on. */
#pragma once

#define EMBED(symbol, path) EMBED_ALL(symbol, EMBED_FILE(path))

/* The same for several files in a row: EMBED_ALL(name, EMBED_FILE("a") EMBED_FILE("b")). */
#define EMBED_FILE(path) ".incbin \"" path "\"\n"
#define EMBED_ALL(symbol, files) \
    __asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection"); \
    extern const char(symbol)[] __attribute__((visibility("hidden")));
