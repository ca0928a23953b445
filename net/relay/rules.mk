# runsbx-relay. All of it but main() is an archive, for the unit tests and the fuzzers.

RELAY_LIBRARY := $(BUILD)/librelay.a
RELAY_LIBS := -lcares -lhttp_parser -lssl -lcrypto -ljansson -lz

$(RELAY_LIBRARY): $(call objects,$(filter-out %/main.c,$(wildcard net/relay/*.c)))
	@rm -f $@
	@$(AR) rcsTP $@ $^

RELAY := $(LIBEXEC)/runsbx-relay
HELPERS += $(RELAY)

$(RELAY): $(call objects,net/relay/main.c) $(RELAY_LIBRARY) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^ $(RELAY_LIBS)

$(BUILD)/gen/relay_filter.h: $(BUILD)/gen/print-filters
	$< relay > $@.tmp
	@mv $@.tmp $@

$(BUILD)/obj/net/relay/main.o: $(BUILD)/gen/relay_filter.h
