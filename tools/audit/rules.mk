# runsbx-audit: writes the audit log and reads it back, with nettle and jansson.

AUDIT := $(LIBEXEC)/runsbx-audit
HELPERS += $(AUDIT)

$(AUDIT): $(call objects,$(wildcard tools/audit/*.c)) $(BUILD)/libtools.a $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^ -ljansson -lnettle
