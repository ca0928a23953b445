# runsbx-results: diff, apply, --keep and --review. It stands apart from runsbx-archive, which would
# otherwise wait at every start for libgit2 and all that it loads.

RESULTS := $(LIBEXEC)/runsbx-results
RESULTS_SOURCES := $(wildcard tools/results/*.c) $(addprefix tools/archive/,unpack.c input.c note.c)
HELPERS += $(RESULTS)

$(RESULTS): $(call objects,$(RESULTS_SOURCES)) $(BUILD)/libtools.a $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^ -Wl,--as-needed $(ARCHIVE_LIBS) -lgit2 -ljansson
