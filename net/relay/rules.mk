# runsbx-relay. All of it but main() is an archive, for the unit tests and the fuzzers.

RELAY_LIBRARY := $(BUILD)/librelay.a
RELAY_LIBS := -lcares -lhttp_parser -lssl -lcrypto -ljansson -lz

$(RELAY_LIBRARY): $(call objects,$(filter-out %/main.c,$(wildcard net/relay/*.c)))
	@rm -f $@
	@$(AR) rcsTP $@ $^
