# runsbx-inside runs as a guest, in any image. So it is static, and never instrumented.

INSIDE := $(LIBEXEC)/runsbx-inside
INSIDE_SOURCES := $(wildcard tools/inside/*.c) tools/agent/wire.c platform/buf.c platform/util.c \
	$(addprefix tools/runsbx/,message.c paths.c strlist.c)
HELPERS += $(INSIDE)

$(BUILD)/obj/inside/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -ffunction-sections -MMD -MP -c -o $@ $<

$(INSIDE): $(patsubst %.c,$(BUILD)/obj/inside/%.o,$(INSIDE_SOURCES))
	@mkdir -p $(@D)
	$(CC) -static-pie -Wl,--gc-sections,-z,relro,-z,now,-z,noexecstack $(LDFLAGS) -o $@ $^
