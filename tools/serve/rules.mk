# runsbx-serve: the HTTP API, with libmicrohttpd and jansson.

SERVE := $(LIBEXEC)/runsbx-serve
SERVE_SOURCES := $(wildcard tools/serve/*.c tools/serve/*/*.c tools/agent/*.c) $(FRAME_SOURCES) \
	tools/checkpoint/key.c
SERVE_LIBS := -lmicrohttpd -ljansson -lnettle -lz -pthread
HELPERS += $(SERVE)

$(SERVE): $(call objects,$(SERVE_SOURCES)) $(BUILD)/libtools.a $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^ $(SERVE_LIBS)
