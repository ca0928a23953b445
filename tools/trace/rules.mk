TRACE := $(LIBEXEC)/runsbx-trace
UNWIND_SOURCES := $(wildcard platform/x86_64/unwind/*.c) $(SITES_SOURCES)
HELPERS += $(TRACE)

$(TRACE): $(call objects,$(wildcard tools/trace/*.c) tools/runsbx/message.c $(UNWIND_SOURCES)) \
		$(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^ $(SITES_LIBS)
