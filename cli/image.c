/* image pull, import, list and remove (docs/images.md). */
#include "drivers/image/image.h"

#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "drivers/image/content_id.h"
#include "drivers/image/import.h"
#include "drivers/image/pull.h"

#include <unistd.h>

enum { ID_SHOWN = 12 };

static const char *short_id(struct arena *arena, const char *id)
{
    return arena_cstr(arena, str_head(str_from(id + strlen(CONTENT_ID_PREFIX)), ID_SHOWN));
}

static int pull(struct args *args, struct err *err)
{
    AUTO_STORE struct store store = {0};
    struct reference reference;
    const char *id;
    if (!reference_parse(&args->arena, args_operand(args, 0), &reference, err))
        return EXIT_USAGE;
    if (!store_open(&args->arena, &store, err) || !image_pull(&store, &reference, &id, err))
        return EXIT_FAILURE;
    output_line(stdout, "✓ Pulled %s (%s)", reference.name, short_id(&args->arena, id));
    return EXIT_SUCCESS;
}

static bool name_imported(struct store *store, const struct imported *image, struct err *err)
{
    const char *id = short_id(store->arena, image->id);
    if (!*image->names)
        output_line(stdout, "✓ Imported %s", id);
    for (const char *const *name = image->names; *name; name++) {
        if (!store_name(store, *name, image->id, err))
            return false;
        output_line(stdout, "✓ Imported %s (%s)", *name, id);
    }
    return true;
}

static int import(struct args *args, struct err *err)
{
    AUTO_STORE struct store store = {0};
    const char *path = args_operand(args, 0), *name = args_value(args, "name");
    struct reference reference = {0};
    struct imported *images;
    size_t count;
    if (name && !reference_parse(&args->arena, name, &reference, err))
        return EXIT_USAGE;
    if (reference.by_digest || (strcmp(path, "-") == 0 && isatty(STDIN_FILENO))) {
        err_set(err, reference.by_digest ? "--name cannot hold a digest; give NAME[:TAG]"
                                         : "standard input is a terminal; pipe an archive in");
        return EXIT_USAGE;
    }
    if (!store_open(&args->arena, &store, err) || !image_import(&store, path, &images, &count, err))
        return EXIT_FAILURE;
    const char *const chosen[] = {reference.name, NULL};
    for (size_t i = 1; name && i < count; i++) {
        if (strcmp(images[i].id, images[0].id) != 0) {
            err_set(err, "%s holds several images; leave out --name to keep their own names", path);
            return EXIT_FAILURE;
        }
    }
    if (name)
        images[0].names = chosen, count = 1;
    for (size_t i = 0; i < count; i++)
        if (!name_imported(&store, &images[i], err))
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

static int list(struct args *args, struct err *err)
{
    struct arena *arena = &args->arena;
    struct store store;
    yyjson_val *images, *image;
    if (!store_open(arena, &store, err) || !store_list(&store, &images, err))
        return EXIT_FAILURE;
    if (output_structured(args, images))
        return EXIT_SUCCESS;
    struct table table = {.arena = arena};
    TABLE_ROW(&table, "NAME", "ID", "SIZE", "ADDED", "SOURCE");
    size_t i, count;
    yyjson_arr_foreach(images, i, count, image) {
        yyjson_val *names = yyjson_obj_get(image, "names");
        struct size_text size = size_text((uint64_t)json_get_int(image, "size"));
        TABLE_ROW(&table, yyjson_arr_size(names) ? listing_join(arena, names) : "-",
                  short_id(arena, json_get_text(image, "id")),
                  arena_cstr(arena, str_from(size.text)), listing_time(arena, image, "created_at"),
                  json_get_text(image, "source"));
    }
    if (count)
        table_print(&table);
    else
        puts("No images found.");
    return EXIT_SUCCESS;
}

static bool no_sandbox_needs(void *arena, const char *id, struct err *err)
{
    AUTO_API struct api api = {.arena = arena};
    if (!listing_fetch_all(&api, "/v1/sandboxes?", "sandboxes", err))
        return false;
    yyjson_val *sandboxes = yyjson_obj_get(api.reply, "sandboxes"), *sandbox;
    size_t i, count;
    yyjson_arr_foreach(sandboxes, i, count, sandbox)
        if (strcmp(json_get_text(sandbox, "image_id"), id) == 0)
            return fail(err, "sandbox '%s' uses it; delete that first",
                        json_get_text(sandbox, "name"));
    return true;
}

static bool remove_one(struct store *store, const char *given, struct err *err)
{
    const char *name, *id;
    bool only_name;
    if (!image_lookup(store, given, &name, &id, err))
        return false;
    if (!id)
        return image_missing(given, err);
    if (!store_remove(store, name, no_sandbox_needs, store->arena, &only_name, err))
        return fail_prefix(err, "cannot remove image '%s'", name);
    output_line(stdout, "✓ Removed %s %s", only_name ? "the name" : "image", name);
    return true;
}

static int remove_images(struct args *args, struct err *err)
{
    AUTO_STORE struct store store = {0};
    if (!store_open(&args->arena, &store, err))
        return EXIT_FAILURE;
    int code = EXIT_SUCCESS;
    for (size_t i = 0; i < args->operand_count; i++) {
        struct err why;
        if (!remove_one(&store, args->operands[i], &why)) {
            report("%s", why.text);
            code = EXIT_FAILURE;
        }
    }
    return code;
}

static const struct command pull_command = {
    .name = "pull",
    .summary = "Fetch an image from a registry",
    .operands = "[REGISTRY/]NAME[:TAG][@DIGEST]",
    .min_operands = 1,
    .max_operands = 1,
    .example = "image pull ubuntu:24.04",
    .run = pull,
};

static const struct command import_command = {
    .name = "import",
    .summary = "Read a 'docker save' archive, an OCI layout or a root file system's tar",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "name", .value = "NAME[:TAG]", .help = "Its name (default: from the file)"},
            {0},
        },
    .example = "image import rootfs.tar.gz --name tools",
    .run = import,
};

static const struct command list_command = {
    .name = "list",
    .alias = "ls",
    .summary = "List the images",
    .flags = (const struct flag[]){OUTPUT_FLAG, {0}},
    .example = "image list",
    .run = list,
};

static const struct command remove_command = {
    .name = "remove",
    .alias = "rm",
    .summary = "Remove images that no sandbox uses",
    .operands = "NAME|ID...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .example = "image remove tools",
    .run = remove_images,
};

const struct command command_image = {
    .name = "image",
    .summary = "Work with images, without a container engine",
    .example = "image list",
    .subcommands = (const struct command *const[]){&pull_command, &import_command, &list_command,
                                                   &remove_command, NULL},
};
