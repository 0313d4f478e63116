# The fuzzer. clang compiles the parsers again, to guide it; the rest is the unit tests' archive.

FUZZED := $(wildcard tests/fuzz/*.c proxy/inspect/*.c net/http1_*.c policy/glob*.c policy/schema*.c \
	base/msg_*.c) base/event.c base/logline.c base/mem.c base/shebang.c base/str.c base/text.c \
	base/wire.c $(patsubst %,net/%.c,dns http socks tls_hello url websocket) \
	$(patsubst %,proxy/%.c,grpc gunzip needles range scrub) providers/placeholder.c \
	$(patsubst %,drivers/carrier/%.c,mux streams tether tether_flow) \
	$(patsubst %,drivers/git/%.c,config index packed_refs) \
	$(patsubst %,drivers/vm/%.c,nodes share share_files share_names vhost) \
	$(patsubst %,drivers/image/%.c,config manifest reference) \
	$(patsubst %,policy/%.c,address ambiguity doc endpoint files git host matcher middleware \
		policy target)
# Compiling these takes longer than the quick pass, which has them with sanitizers but unguided.
FUZZED_AT_LENGTH := $(wildcard net/http2_*.c policy/draft*.c policy/srt/*.c) \
	$(patsubst %,base/%.c,address archive_read encode logcall times) \
	$(patsubst %,net/%.c,company hosts http_client http_reply passage trust) \
	$(patsubst %,providers/profile%.c,_check _normalize _schema) providers/profile.c \
	$(patsubst %,proxy/swap%.c,_aws _mask _replace) proxy/swap.c \
	supervisor/policy_local.c drivers/engine/client.c \
	$(patsubst %,drivers/kubernetes/%.c,api budget refusal watch) \
	providers/mint.c providers/sigv4.c plugins/message.c \
	$(patsubst %,cli/%.c,access/gitignore backup_file mirrors/client_config mirrors/urls \
		review/hunks term/keys) \
	$(patsubst %,drivers/kubernetes/%.c,admission exec kubeconfig kubeconfig_files plugin pod_status) \
	$(patsubst %,drivers/image/%.c,changes layer registry unpack) \
	$(patsubst %,drivers/git/%.c,keys layout remotes scope) net/tls_bearssl.c net/tls_server.c \
	gateway/fields.c gateway/queue_command.c proxy/request_readings.c base/quantity.c \
	base/ocsf.c policy/file_pattern.c policy/overrides_load.c
QUICK_OBJECTS := $(FUZZED:%.c=build/fuzz/%.o)
FUZZ_OBJECTS := $(QUICK_OBJECTS) $(FUZZED_AT_LENGTH:%.c=build/fuzz/%.o)
build/fuzz/tests/%.o: FUZZ_WARNINGS := $(WARNINGS)

build/fuzz/%.o: %.c $(SETTINGS) dist/fuzz.mk
	mkdir -p $(@D)
	$(COMPILER:gcc=clang) $(COMPILE) $(FUZZ_WARNINGS) -O1 -gline-tables-only $(SANITIZE) \
		-fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth -fno-omit-frame-pointer \
		-D__SANITIZE_ADDRESS__ -ftrivial-auto-var-init=pattern -o $@ $<

# tests/fuzz/servers.c takes the place of these.
PLAYED := resolver_lookup lookup_cancel dial_start dial_cancel tls_connect engine_connect

# At a fixed address, so that one seed gives one run.
build/fuzz/fuzz: $(FUZZ_OBJECTS) build/unit/ultari.a
build/fuzz/quick: $(QUICK_OBJECTS) build/unit/ultari.a
build/fuzz/fuzz build/fuzz/quick:
	clang $(SANITIZE) -fsanitize=fuzzer -no-pie $(PLAYED:%=-Wl,--wrap=%) -o $@ $^ $(LINK) -lm

-include $(FUZZ_OBJECTS:.o=.d)
