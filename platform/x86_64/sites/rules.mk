SITES := $(LIBEXEC)/runsbx-sites
SITES_SOURCES := $(filter-out %/main.c,$(wildcard platform/x86_64/sites/*.c))
SITES_LIBS := -lcapstone -lunwind-x86_64
HELPERS += $(SITES)

$(SITES): $(call objects,platform/x86_64/sites/main.c $(SITES_SOURCES)) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^ $(SITES_LIBS)
