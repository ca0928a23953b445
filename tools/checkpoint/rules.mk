# runsbx-checkpoint: writes and reads checkpoint files, with zstd, xxhash and nettle.

CHECKPOINT := $(LIBEXEC)/runsbx-checkpoint
CHECKPOINT_SOURCES := $(wildcard tools/checkpoint/*.c)
CHECKPOINT_LIBS := -lzstd -lxxhash -lnettle
HELPERS += $(CHECKPOINT)

$(CHECKPOINT): $(call objects,$(CHECKPOINT_SOURCES)) $(BUILD)/libtools.a $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^ $(CHECKPOINT_LIBS)
