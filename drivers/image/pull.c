#include "drivers/image/pull.h"

#include "base/file.h"
#include "drivers/image/config.h"
#include "drivers/image/manifest.h"
#include "drivers/image/registry.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { REDRAW_MS = 100, MOST_TRIES = 3 };

struct pull {
    struct blobs blobs;
    struct registry registry;
    const char *scratch;
};

/* Into a file, so that a slow disk or a large layer does not hold the connection up. */
struct download {
    struct registry_sink sink;
    const struct descriptor *blob;
    int fd;
    uint64_t received, next_redraw;
    bool live;    /* progress is redrawn */
    bool refused; /* by us, so that another try would end alike */
};

struct size_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1000 && unit + 1 < ARRAY_LEN(units); unit++)
        amount /= 1000;
    struct size_text out;
    (void)snprintf(out.text, sizeof out.text, "%.*f %s", unit ? 1 : 0, amount, units[unit]);
    return out;
}

static void show_progress(const struct download *d, const char *ending)
{
    (void)fprintf(stderr, "%s  layer %zu of %zu: %s of %s%s", d->live ? "\r\033[K" : "",
                  d->blob->number, d->blob->of, size_text(d->received).text,
                  size_text(d->blob->size).text, ending);
}

static bool take_piece(struct registry_sink *sink, struct str piece, struct err *err)
{
    struct download *d = CONTAINER_OF(sink, struct download, sink);
    d->refused = true;
    if (piece.len > d->blob->size - d->received)
        return fail(err, "it sent more than the %s expected; tell its operator",
                    size_text(d->blob->size).text);
    if (!fd_write_all(d->fd, piece))
        return fail_errno(err, "cannot save the download");
    d->refused = false;
    d->received += piece.len;
    if (d->live && clock_monotonic_ms() >= d->next_redraw) {
        d->next_redraw = clock_monotonic_ms() + REDRAW_MS;
        show_progress(d, "");
    }
    return true;
}

static int download_once(struct pull *pull, struct download *d, struct err *err)
{
    unlink(pull->scratch);
    AUTO_CLOSE int fd = open(pull->scratch, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) {
        err_set_errno(err, "cannot make %s", pull->scratch);
        return -1;
    }
    d->fd = fd;
    const char *version = d->blob->digest ? d->blob->digest : pull->registry.reference->version;
    bool got = registry_get(&pull->registry, d->blob->is_manifest, version, &d->sink, err);
    if (d->blob->number && d->received)
        show_progress(d, "\n");
    return got && lseek(fd, 0, SEEK_SET) == 0 ? fd_take(&fd) : -1;
}

/* Only a transfer that broke off is tried again. */
static int download(struct blobs *blobs, const struct descriptor *blob, struct err *err)
{
    for (unsigned tries = 1;; tries++) {
        struct download d = {{take_piece}, blob, .live = blob->number && isatty(STDERR_FILENO)};
        int fd = download_once(CONTAINER_OF(blobs, struct pull, blobs), &d, err);
        if (fd >= 0 || !d.received || d.refused || tries == MOST_TRIES)
            return fd;
    }
}

static bool fetch(struct pull *pull, const struct reference *reference, const char **id,
                  struct err *err)
{
    struct store *store = pull->blobs.store;
    const char *folder = store_scratch(store, err);
    if (!folder || !registry_open(&pull->registry, reference, err))
        return false;
    pull->scratch = arena_printf(store->arena, "%s/blob", folder);
    struct descriptor top = {.digest = reference->by_digest ? reference->version : NULL,
                             .file = "its manifest",
                             .size = IMAGE_TEXT_MAX,
                             .is_manifest = true};
    yyjson_val *manifest;
    return manifest_read(&pull->blobs, &top, &manifest, err) &&
           manifest_install(&pull->blobs, manifest, id, err) &&
           store_name(store, reference->name, *id, err);
}

bool image_pull(struct store *store, const struct reference *reference, const char **id,
                struct err *err)
{
    struct pull pull = {.blobs = {download, store, reference->name}};
    (void)fprintf(stderr, "Pulling %s\n", reference->name);
    struct err why; /* a step that is tried again leaves its failure here */
    bool pulled = fetch(&pull, reference, id, &why);
    registry_close(&pull.registry);
    return pulled || fail(err, "cannot pull %s: %s", reference->name, why.text);
}
