# `make check` runs every test, and `make test` first installs what they need. See docs/testing.md.

TEST_BUILD := $(BUILD)/test
CRITERION_LIBS := -lcriterion

# Only the code under test is instrumented: a sanitizer's runtime would change what a guest asks
# of the kernel. So these objects are built apart from the library's, and a sanitized build can
# take those of an up-to-date ordinary one.
PLAIN := $(BUILD)/obj/plain
plain_objects = $(patsubst %.c,$(PLAIN)/%.o,$(1))
TEST_SUPPORT := $(call plain_objects,platform/util.c platform/buf.c)

$(PLAIN)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

UNIT := $(TEST_BUILD)/unit
$(UNIT): $(call objects,$(wildcard test/unit/*.[cS]) $(filter-out %/main.c,$(RUNSBX_SOURCES)) \
		$(SITES_SOURCES)) $(RELAY_LIBRARY) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^ $(CRITERION_LIBS) $(SITES_LIBS) $(RELAY_LIBS) -pthread

E2E := $(TEST_BUILD)/e2e
$(E2E): $(call plain_objects,$(wildcard test/e2e/*.c)) $(TEST_SUPPORT)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(CRITERION_LIBS)

GUEST_BIN := $(TEST_BUILD)/bin
$(GUEST_BIN)/guest: $(call plain_objects,$(wildcard test/guest/*.c)) $(TEST_SUPPORT)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -pthread

$(GUEST_BIN)/model: $(call plain_objects,$(wildcard test/model/*.c)) $(TEST_SUPPORT)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^

# Each file in test/guest/programs is a program of its own.
SMALL_PROGRAMS := $(patsubst test/guest/programs/%.c,$(GUEST_BIN)/%, \
	$(wildcard test/guest/programs/*.c))
$(SMALL_PROGRAMS): $(GUEST_BIN)/%: $(PLAIN)/test/guest/programs/%.o $(TEST_SUPPORT)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -pthread

# The probe again, linked in the other ways that a loader must handle.
PROBES := $(addprefix $(GUEST_BIN)/probe-,no-pie static static-pie)
$(PROBES): $(GUEST_BIN)/probe-%: $(PLAIN)/test/guest/programs/probe.o $(TEST_SUPPORT)
	@mkdir -p $(@D)
	$(CC) -$* -o $@ $^

.PHONY: test check check-unit check-e2e guests e2e
guests: $(GUEST_BIN)/guest $(GUEST_BIN)/model $(SMALL_PROGRAMS) $(PROBES)
e2e: $(E2E) guests

# FILTER is a pattern for test names, as in `make check-e2e FILTER='rename/*'`.
CRITERION_FLAGS = $(if $(FILTER),--filter '$(FILTER)')

check-unit: $(UNIT)
	$(UNIT) $(CRITERION_FLAGS)

check-e2e: all e2e
	$(E2E) $(CRITERION_FLAGS)

check: check-unit check-e2e

test:
	tools/deps/install build test
	$(MAKE) clients
	$(MAKE) check
