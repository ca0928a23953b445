# `make stress` runs the long tests, and `make stress PART=race` one of them. See docs/testing.md.

STRESS_PROGRAMS := $(addprefix $(GUEST_BIN)/,jail race random-calls)

$(GUEST_BIN)/jail: $(call plain_objects,test/stress/jail.c)
$(GUEST_BIN)/race: $(call plain_objects,$(wildcard test/stress/race/*.c))
$(GUEST_BIN)/random-calls: $(call plain_objects,$(wildcard test/stress/random/*.c))
$(STRESS_PROGRAMS): $(TEST_SUPPORT)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -pthread

guests: $(STRESS_PROGRAMS)

.PHONY: stress
stress:
	@tools/deps/install build test fuzz
	@$(MAKE) $(PARALLEL) -s all e2e
ifneq ($(filter random,$(or $(PART),random)),)
	@$(MAKE) $(PARALLEL) -s all e2e BUILD=$(BUILD)/asan SANITIZE=address,undefined
endif
ifneq ($(filter fuzz,$(or $(PART),fuzz)),)
	@$(MAKE) $(PARALLEL) -s fuzzers
endif
	@test/stress/run $(BUILD) $(PART)
