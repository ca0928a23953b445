# runsbx-archive: all that needs libarchive, which runsbx itself must not load.

ARCHIVE := $(LIBEXEC)/runsbx-archive
ARCHIVE_SOURCES := $(wildcard tools/archive/*.c)
ARCHIVE_LIBS := -larchive -lz -lzstd -ljansson -lnettle
HELPERS += $(ARCHIVE)

# runsbx's own modules, for it to take what it needs.
$(BUILD)/libtools.a: $(call objects,$(filter-out %/main.c,$(RUNSBX_SOURCES)))
	@rm -f $@
	@$(AR) rcsTP $@ $^

$(ARCHIVE): $(call objects,$(ARCHIVE_SOURCES)) $(BUILD)/libtools.a $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^ $(ARCHIVE_LIBS)
