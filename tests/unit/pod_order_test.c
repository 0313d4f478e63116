#include "base/file.h"
#include "drivers/kubernetes/order.h"
#include "drivers/kubernetes/remembered.h"
#include "policy/print.h"
#include "tests/unit/check.h"

#define DIGEST "@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void add_store(void *context, struct buf *out)
{
    buf_add(out, str_from(context));
}

TEST(an_order_carries_the_request_but_no_other_setting)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_POLICY const struct policy *policy = policy_default();
    const struct spec_file files[] = {{"/a", STR("roots")}, {"/b", STR("")}, {"/c", STR("roots")}};
    const struct spec_late_file late[] = {{{"/etc/guide", STR("read me")}, "/GUIDE"},
                                          {.link = NULL}};
    const struct spec_request given = {
        .policy = policy,
        .settings.values = {[SETTING_UPSTREAM_PROXY] = "http://user:password@proxy.example"},
        .files = files,
        .file_count = ARRAY_LEN(files),
        .late_files = late,
        .source = {.add_java_store = add_store, .context = "certificates"}};
    struct order written = order_write(&given, &arena), order = {0};
    AUTO_BUF struct buf bytes = {0};
    order_layout(&(struct wire){.out = &bytes}, &written);
    CHECK(!str_contains(buf_str(&bytes), STR("password")));

    struct wire w = {.in = buf_str(&bytes)};
    struct spec_request got;
    struct err err;
    CHECK(wire_decode(&w, order_layout, &order) && order_read(&order, &arena, &got, &err));
    CHECK_STR(policy_hash(got.policy).text, policy_hash(policy).text);
    CHECK_INT(got.policy->paths.count, policy->paths.count);
    CHECK(got.file_count == 3 && !got.command && !got.files[1].content.len);
    CHECK_STR(got.files[2].content, "roots");
    CHECK(got.files[0].content.ptr == got.files[2].content.ptr);
    CHECK_STR(got.late_files[0].link, "/GUIDE");
    CHECK(!got.late_files[1].file.path);
    buf_clear(&bytes);
    got.source.add_java_store(got.source.context, &bytes);
    CHECK_STR(buf_str(&bytes), "certificates");
    policy_release(got.policy);
    arena_free(&w.arena);
}

TEST(a_sandbox_keeps_only_a_digest_that_a_pod_can_ask_for)
{
    AUTO_ARENA struct arena arena = {0};
    const char *storage = arena_printf(&arena, "%s/files", check_tmpdir());
    const char *const unusable[] = {"", &DIGEST[1], "docker.io/library/import-1" DIGEST,
                                    "mirror.example/library/python" DIGEST};
    struct err err;
    for (size_t i = 0; i < ARRAY_LEN(unusable); i++) {
        CHECK(remember_image(storage, "python:3", unusable[i], &err));
        CHECK_STR(remembered_image(&arena, storage, "python:3"), "python:3");
    }
    CHECK(remember_image(storage, "python:3", "docker.io/library/python" DIGEST, &err));
    CHECK_STR(remembered_image(&arena, storage, "python:3"), "docker.io/library/python" DIGEST);
    CHECK_STR(remembered_image(&arena, NULL, "python:3"), "python:3");
}
