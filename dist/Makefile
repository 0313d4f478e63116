# Run by build.sh from the root of the checkout, once it has written build/libraries.mk.
include build/libraries.mk
MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:

FOLDERS := cli gateway supervisor proxy drivers providers plugins policy net warden base
SOURCES := $(sort $(wildcard $(FOLDERS:%=%/*.c) $(FOLDERS:%=%/*/*.c)))
TEST_SUPPORT := $(filter-out %_test.c,$(wildcard tests/unit/*.c))
SETTINGS := dist/Makefile dist/VERSION build/libraries.mk

COMPILER := $(shell command -v ccache) gcc
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DULTARI_VERSION=\"$(file <dist/VERSION)\" -I. \
	$(LIBRARIES:%=-isystem %/include) -isystem $(LINUX)/include
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wvla -Wstrict-prototypes $(WERROR)
COMPILE := $(LANGUAGE) -g -ffile-prefix-map="$(CURDIR)"=. -ffunction-sections -fdata-sections \
	-MMD -MP -c
LINK := -Wl,--gc-sections,--start-group $(wildcard $(LIBRARIES:%=%/lib/*.a)) -Wl,--end-group

# The executable: musl, static and position independent.

MUSL_SPECS := -specs=$(MUSL)/lib/musl-gcc.specs
OBJECTS := $(patsubst %.c,build/release/%.o,$(wildcard main.c) dist/relro.c $(SOURCES))
RELEASE_LINK := -static-pie -Wl,-z,relro,-z,now,-z,noexecstack,-z,text,--build-id
# musl's default of 128 KiB for a thread's stack is too little for SQLite and Lua.
RELEASE_LINK += -Wl,-z,stack-size=1048576
# OpenSSL wipes each record that it receives, and its own loop takes a word at a time.
RELEASE_LINK += -Wl,--wrap=OPENSSL_cleanse,--defsym=__wrap_OPENSSL_cleanse=explicit_bzero
ifeq ($(ARCH),x86_64)
RELEASE_LINK += -Wl,-z,pack-relative-relocs
endif

build/ultari build/release/ultari: $(OBJECTS) build/sources.txt
	gcc $(MUSL_SPECS) $(RELEASE_LINK) -o $@.new $(OBJECTS) $(LINK)
	if readelf --program-headers --dynamic $@.new | grep -E 'INTERP|NEEDED'; then \
		echo "$@ was not linked statically" >&2; exit 1; fi
	mv $@.new $@

build/release/%.o: %.c $(SETTINGS)
	mkdir -p $(@D)
	$(COMPILER) $(MUSL_SPECS) $(COMPILE) $(WARNINGS) -O2 $(HARDENING) \
		-ftrivial-auto-var-init=zero -fno-strict-aliasing -o $@ $<

# For the benchmarks.
build/decide: build/release/tests/bench/decide.o $(filter-out %/release/main.o,$(OBJECTS))
	gcc $(MUSL_SPECS) $(RELEASE_LINK) -o $@ $^ $(LINK)

# The assembler embeds these.
build/release/providers/builtin.o build/unit/providers/builtin.o: \
	$(wildcard providers/*.lua providers/builtin/*.lua providers/builtin/parts/*.lua)
$(foreach kind,release unit,build/$(kind)/policy/preset.o build/$(kind)/policy/tier.o): \
	$(wildcard policy/presets/*.yaml)
build/release/supervisor/guide.o build/unit/supervisor/guide.o: $(wildcard supervisor/guide/*.md)

# Changes when a source file comes or goes, so that nothing stale stays linked.
build/sources.txt: always
	echo $(SOURCES) $(TEST_SUPPORT) | cmp -s - $@ || echo $(SOURCES) $(TEST_SUPPORT) >$@

# Unit tests: the same sources and library archives on the host's libc, which sanitizers need.
# Sanitizers provoke false warnings, so the product's come from its release objects.

SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
QUICK_LINKER := $(if $(shell command -v ld.gold),-fuse-ld=gold)
UNIT_OBJECTS := $(patsubst %.c,build/unit/%.o,$(SOURCES) $(TEST_SUPPORT))
UNIT_WARNINGS := -Werror=implicit-function-declaration
build/unit/tests/%.o: UNIT_WARNINGS := $(WARNINGS) -Wno-maybe-uninitialized -Wno-format-truncation

build/unit/%.o: %.c $(SETTINGS)
	mkdir -p $(@D)
	$(COMPILER) $(COMPILE) $(UNIT_WARNINGS) -Og $(SANITIZE) -fno-omit-frame-pointer \
		-ftrivial-auto-var-init=pattern -o $@ $<

build/unit/ultari.a: $(UNIT_OBJECTS) build/sources.txt
	rm -f $@
	ar qcsDT $@ $(UNIT_OBJECTS)

build/unit/%_test: build/unit/tests/unit/%_test.o build/unit/ultari.a | $(OBJECTS)
	gcc $(SANITIZE) $(QUICK_LINKER) -o $@ $^ $(LINK) -lm

include dist/fuzz.mk dist/instrumented.mk dist/release.mk

lint-flags:
	echo $(LANGUAGE)

.PHONY: always lint-flags
# Lint may run beside a build, which may be halfway through writing one of these.
ifneq ($(MAKECMDGOALS),lint-flags)
-include $(wildcard build/release/tests/bench/*.d)
-include $(OBJECTS:.o=.d) $(UNIT_OBJECTS:.o=.d) $(wildcard build/unit/tests/unit/*_test.d)
endif
