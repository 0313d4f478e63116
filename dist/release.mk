# What a release needs beyond build/ultari.

# Stripped while linking, so that the build ID does not depend on the paths in debugging data.
build/release/ultari: RELEASE_LINK += -s

# Programs that link the executable's own objects: the writer of man pages, and unit tests.
PRODUCT_OBJECTS := $(SOURCES:%.c=build/release/%.o)
PLAIN_SUPPORT := $(TEST_SUPPORT:%.c=build/plain/%.o)

build/release/manual: build/release/dist/manual.o $(PRODUCT_OBJECTS)
	gcc $(MUSL_SPECS) $(RELEASE_LINK) -s -o $@ $^ $(LINK)

build/plain/%.o: %.c $(SETTINGS)
	mkdir -p $(@D)
	$(COMPILER) $(MUSL_SPECS) $(COMPILE) $(UNIT_WARNINGS) -Og $(HARDENING) -o $@ $<

build/plain/ultari.a: $(PRODUCT_OBJECTS) $(PLAIN_SUPPORT) build/sources.txt
	rm -f $@
	ar qcsDT $@ $(PRODUCT_OBJECTS) $(PLAIN_SUPPORT)

build/plain/%_test: build/plain/tests/unit/%_test.o build/plain/ultari.a
	gcc $(MUSL_SPECS) $(RELEASE_LINK) -Wl,-S -o $@ $^ $(LINK)

-include $(wildcard build/release/dist/manual.d build/plain/tests/unit/*.d)
