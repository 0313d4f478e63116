/* Makes relocated constants, such as tables of function pointers, read-only before main runs.
 * A dynamic loader would do it; musl's start-up code for static executables does not. */
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static int protect_relro(struct dl_phdr_info *image, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    uintptr_t page_mask = ~((uintptr_t)getpagesize() - 1);
    for (size_t i = 0; i < image->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &image->dlpi_phdr[i];
        if (segment->p_type != PT_GNU_RELRO)
            continue;
        uintptr_t start = image->dlpi_addr + segment->p_vaddr;
        uintptr_t end = (start + segment->p_memsz) & page_mask;
        start &= page_mask;
        return mprotect((void *)start, end - start, PROT_READ);
    }
    return 0;
}

__attribute__((constructor)) static void protect_constants(void)
{
    if (dl_iterate_phdr(protect_relro, NULL) != 0) {
        perror("ultari: cannot make its constants read-only");
        _Exit(EXIT_FAILURE);
    }
}
