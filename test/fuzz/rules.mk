# `make fuzz` runs each libFuzzer target for FUZZ_SECONDS, and `make fuzz-NAME` runs one.

FUZZ_SECONDS ?= 3
FUZZ_CFLAGS ?= -O1 -g1
FUZZ := $(BUILD)/fuzz
FUZZ_TARGETS := $(filter-out seeds,$(basename $(notdir $(wildcard test/fuzz/*.c))))

# libFuzzer needs clang, so the targets are built by a make of their own, with $(FUZZ) as BUILD.
$(FUZZ_TARGETS:%=$(BUILD)/fuzzer-%): $(BUILD)/fuzzer-%: $(BUILD)/obj/test/fuzz/%.o \
		$(RELAY_LIBRARY) $(LIBRARY)
	$(CC) $(SANITIZER) -fsanitize=fuzzer $(ALL_LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(RELAY_LIBS) $(FUZZ_LIBS)

$(BUILD)/fuzzer-sites: $(call objects,$(SITES_SOURCES))
$(BUILD)/fuzzer-sites: FUZZ_LIBS = $(SITES_LIBS)

$(BUILD)/fuzzer-backtrace: $(call objects,$(UNWIND_SOURCES))
$(BUILD)/fuzzer-backtrace: FUZZ_LIBS = $(SITES_LIBS)

$(BUILD)/fuzzer-archive: $(call objects,$(addprefix tools/archive/,unpack.c input.c note.c) \
	$(addprefix tools/runsbx/,message.c progress.c))
$(BUILD)/fuzzer-archive: FUZZ_LIBS = $(ARCHIVE_LIBS)

$(BUILD)/fuzzer-record $(BUILD)/fuzzer-audit_log: $(BUILD)/libtools.a \
	$(call objects,$(filter-out %/main.c,$(wildcard tools/audit/*.c)))
$(BUILD)/fuzzer-record $(BUILD)/fuzzer-audit_log: FUZZ_LIBS = $(BUILD)/libtools.a $(LIBRARY) \
	-ljansson -lnettle

$(BUILD)/fuzzer-checkpoint_file: $(BUILD)/libtools.a \
	$(call objects,$(filter-out %/main.c,$(CHECKPOINT_SOURCES)))
$(BUILD)/fuzzer-checkpoint_file: FUZZ_LIBS = $(BUILD)/libtools.a $(LIBRARY) $(CHECKPOINT_LIBS)

$(BUILD)/fuzzer-code_answer: $(call objects,tools/agent/code_answer.c tools/agent/text.c \
	tools/runsbx/message.c $(FRAME_SOURCES))
$(BUILD)/fuzzer-code_answer: FUZZ_LIBS = -ljansson -lnettle

$(BUILD)/fuzzer-wire: $(call objects,tools/serve/envd/proto.c \
	$(addprefix tools/agent/,audit.c channel.c exec.c files.c process.c text.c wire.c))
$(BUILD)/fuzzer-multipart: $(call objects,tools/serve/envd/multipart.c)
$(BUILD)/fuzzer-wire $(BUILD)/fuzzer-multipart: $(BUILD)/libtools.a
$(BUILD)/fuzzer-wire $(BUILD)/fuzzer-multipart: FUZZ_LIBS = $(BUILD)/libtools.a $(LIBRARY) \
	-ljansson -lnettle

$(BUILD)/fuzzer-policy: $(BUILD)/libtools.a
$(BUILD)/fuzzer-policy: FUZZ_LIBS = $(BUILD)/libtools.a $(LIBRARY)

$(BUILD)/seeds: $(call objects,test/fuzz/seeds.c) $(LIBRARY)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^

.PHONY: fuzz fuzzers $(FUZZ_TARGETS:%=fuzz-%)
fuzz: $(FUZZ_TARGETS:%=fuzz-%)

# The code is written to gcc's warnings, and clang 14 takes cleanup variables for unused ones.
fuzzers:
	@tools/deps/install fuzz
	@$(MAKE) -s BUILD=$(FUZZ) CC=clang WARNINGS=-w CFLAGS='$(FUZZ_CFLAGS)' \
		STUB_CFLAGS='$(filter-out -fno-tree-%,$(STUB_CFLAGS))' \
		SANITIZE=address,undefined,fuzzer-no-link \
		$(FUZZ)/seeds $(FUZZ_TARGETS:%=$(FUZZ)/fuzzer-%)
	@mkdir -p $(FUZZ_TARGETS:%=$(FUZZ)/corpus/%)
	@cd $(FUZZ)/corpus && ../seeds
	@split -l 6 test/e2e/audit-v1.jsonl $(FUZZ)/corpus/audit_log/seed-
	@printf '\3\0\0\0a\0\2\0\0\0b\377' >$(FUZZ)/corpus/record/seed
	@install -D -m 644 -t $(FUZZ)/corpus/policy test/e2e/policy-v1.policy
	@install -D -m 644 -t $(FUZZ)/corpus/sockets test/unit/sockets-v1.parts
	@install -D -m 644 -t $(FUZZ)/corpus/code_answer test/clients/code-v1.frames
	@printf 'id 1\nalanguage 1\nrfolder 1\n/context 0\nfailed 2\nno' >$(FUZZ)/corpus/code_answer/seed
	@cp test/e2e/layer-v1.tar.gz $(FUZZ)/corpus/archive
	@cp test/e2e/checkpoint-v1.plain $(FUZZ)/corpus/checkpoint_file
	@gzip -dc test/e2e/layer-v1.tar.gz | split -b 6144 - $(FUZZ)/corpus/archive/seed-
	@$(CC) -I. -shared -nostdlib -Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16 \
		-o $(FUZZ)/corpus/sites/seed test/unit/site_samples.S
	@cp $(FUZZ)/corpus/sites/seed $(FUZZ)/corpus/backtrace

# The corpus grows from run to run. An input that fails is saved beside the log.
$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: fuzzers
	@$(FUZZ)/fuzzer-$* -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=20 \
		-artifact_prefix=$(FUZZ)/$*- $(FUZZ)/corpus/$* 2>$(FUZZ)/$*.log || \
		{ tail -n 60 $(FUZZ)/$*.log; exit 1; }
	@awk '/^Done/ { print $$2, "$*" }' $(FUZZ)/$*.log
