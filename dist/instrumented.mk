# The executable for `test sanitize` and for `coverage`. tests/tally/ is linked into these alone.

FENCE_WRAPS := -Wl,--wrap=tree_build,--wrap=tree_fill,--wrap=landlock_enforce

build/sanitize/ultari: $(patsubst %,build/unit/%.o,main $(SOURCES:.c=) \
		$(addprefix tests/tally/,tally fence sanitize))
	mkdir -p $(@D)
	gcc $(SANITIZE) -static-libasan -static-libubsan -static-libgcc -no-pie -o $@ $^ $(LINK) -lm \
		$(FENCE_WRAPS),--wrap=clone,--wrap=setrlimit,--wrap=filter_compile,--wrap=wcwidth,--wrap=time

# Each program links all of these, first and in this order, so that their counters line up.
COVERED := $(patsubst %.c,build/coverage/%.o,$(filter policy/% proxy/% warden/%,$(SOURCES)))
COUNTERS := -Wl,-T,tests/tally/counters.ld

# As builtins, fork and exec would become calls to gcov's library.
build/coverage/%.o: %.c $(SETTINGS)
	mkdir -p $(@D)
	gcc $(MUSL_SPECS) $(COMPILE) -O0 -fPIE --coverage -fprofile-update=atomic -fno-builtin \
		-ftrivial-auto-var-init=zero -o $@ $<

build/coverage/ultari: $(COVERED) $(filter-out $(COVERED:build/coverage/%=build/release/%),$(OBJECTS)) \
		$(patsubst %,build/release/tests/tally/%.o,tally fence count)
	gcc $(MUSL_SPECS) $(RELEASE_LINK) $(COUNTERS) $(FENCE_WRAPS) -o $@ $^ $(LINK)

# On musl, like the objects that are counted: the two libraries' types differ. A test that
# includes a source file defines its functions again, and gets the counted ones.
build/coverage/%_test: $(COVERED) build/plain/tests/unit/%_test.o \
		$(patsubst %,build/release/tests/tally/%.o,tally count) build/plain/ultari.a
	gcc $(MUSL_SPECS) $(RELEASE_LINK) -Wl,-S,-z,muldefs $(COUNTERS) -o $@ $^ $(LINK)

build/coverage/dump: $(COVERED) $(patsubst %,build/unit/tests/tally/%.o,tally dump) build/unit/ultari.a
	gcc $(SANITIZE) --coverage $(COUNTERS) -o $@ $^ $(LINK) -lm

-include $(COVERED:.o=.d) $(wildcard build/unit/main.d build/*/tests/tally/*.d)
