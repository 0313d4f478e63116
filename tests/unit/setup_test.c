#include "base/file.h"
#include "tests/unit/check.h"
#include "warden/setup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void make_file(const char *name, const char *text)
{
    AUTO_CLOSE int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0700);
    CHECK(fd >= 0 && fd_write_all(fd, str_from(text)));
}

static int open_error(const char *name, int flags)
{
    AUTO_CLOSE int fd = open(name, flags | O_CLOEXEC, 0600);
    return fd < 0 ? errno : 0;
}

static void check_confined(const struct setup *setup, int output)
{
    struct err err;
    CHECK(landlock_enforce(setup_ruleset(setup, (const int[]){-1, output, -1}, &err)));
    CHECK_INT(open_error("read/file", O_RDONLY), 0);
    CHECK_INT(open_error("read/file", O_WRONLY), EACCES);
    CHECK(truncate("read/file", 0) < 0);
    CHECK_INT(open_error("write/new", O_WRONLY | O_CREAT), 0);
    CHECK(mkdir("write/sub", 0700) == 0 && rename("write/new", "write/sub/new") == 0);
    CHECK_INT(open_error("output", O_WRONLY | O_TRUNC), 0);
    CHECK_INT(open_error("output", O_RDONLY), EACCES);
    CHECK_INT(open_error(".", O_RDONLY), EACCES);
    _exit(0);
}

TEST(rules_grant_what_they_say_and_no_more)
{
    if (landlock_abi() < LANDLOCK_MIN_ABI)
        SKIP("no Landlock");
    CHECK(chdir(check_tmpdir()) == 0 && mkdir("read", 0700) == 0 && mkdir("write", 0700) == 0);
    make_file("read/file", "text");
    struct setup_rule rules[] = {{"read", LANDLOCK_READ}, {"write", LANDLOCK_WRITE}};
    struct err err;
    AUTO_FREE struct setup *setup =
        setup_open(&(struct msg_setup){.rules = rules, .rule_count = 2}, &err);
    AUTO_CLOSE int output = open("output", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    CHECK(setup);
    if (fork() == 0)
        check_confined(setup, output);
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}

TEST(a_rule_never_follows_a_link)
{
    SKIP_IF_EMULATED("Landlock");
    CHECK(chdir(check_tmpdir()) == 0 && symlink("/", "link") == 0);
    struct setup_rule rule = {"link", LANDLOCK_WRITE};
    struct err err;
    CHECK(!setup_open(&(struct msg_setup){.rules = &rule, .rule_count = 1}, &err));
    CHECK_CONTAINS(err.text, "cannot open link");
}

TEST(names_the_interpreter_of_a_script)
{
    SKIP_IF_EMULATED("openat2");
    AUTO_FREE char *shell = realpath("/bin/sh", NULL);
    const char *const cases[][2] = {
        {"#!/bin/sh\n", shell},
        {"#! /bin/sh -e\r\n", shell},
        {"#!/usr/bin/env sh", shell},
        {"#!/usr/bin/env -S A=b\tsh -e\n", shell},
        {"#!/usr/bin/env no-such-program\n", "no-such-program"},
        {"#!\n/bin/sh", ""},
        {"\177ELF", ""},
        {"", ""},
    };
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const char *path = arena_printf(&arena, "%s/%zu", check_tmpdir(), i);
        make_file(path, cases[i][0]);
        CHECK_STR(setup_resolve_path(&arena, path).interpreter, cases[i][1]);
    }
}

TEST(reports_a_writable_link_and_a_missing_file)
{
    AUTO_ARENA struct arena arena = {0};
    const char *link = arena_printf(&arena, "%s/link", check_tmpdir());
    const char *real = arena_printf(&arena, "%s/real", check_tmpdir());
    CHECK(symlink("real", link) == 0);
    CHECK_STR(setup_resolve_path(&arena, link).target, "");
    make_file(real, "");
    struct resolved_path found = setup_resolve_path(&arena, link);
    CHECK_STR(found.target, real);
    CHECK_STR(found.writable_link, link);
    CHECK_STR(setup_resolve_path(&arena, check_tmpdir()).target, "");
}
