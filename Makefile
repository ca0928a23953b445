# `make` builds into build/. See README.md for the other targets.

VERSION := 0.1.0
PREFIX ?= /usr/local
BUILD ?= build

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wundef -Wvla -Wwrite-strings -Wimplicit-fallthrough -Wno-unused-parameter
HARDENING := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong \
	-fstack-clash-protection -fcf-protection -fPIE
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DRUNSBX_VERSION='"$(VERSION)"' -I. -I$(BUILD)/gen
ALL_CFLAGS = $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS)
ALL_LDFLAGS = -pie -Wl,-z,relro,-z,now,-z,noexecstack $(LDFLAGS)

# `make BUILD=build/asan SANITIZE=address,undefined` instruments runsbx and the sentry.
SANITIZER = $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer -U_FORTIFY_SOURCE)

RUNSBX := $(BUILD)/bin/runsbx
LIBEXEC := $(BUILD)/libexec/runsbx
SENTRY := $(LIBEXEC)/runsbx-sentry

objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))

# Everything below tools/ but the sentry's main(), for programs and tests to take what they need.
LIBRARY := $(BUILD)/librunsbx.a
LIBRARY_SOURCES := $(filter-out sentry/main.c,$(wildcard platform/*.c platform/x86_64/*.[cS] \
	fs/*.c fs/*/*.c net/*.c sentry/*.c sentry/sys/*.c sentry/ipc/*.c sentry/ptrace/*.c sentry/fast/*.c \
	sentry/observe/*.c sentry/checkpoint/*.c sentry/checkpoint/*/*.c))
RUNSBX_SOURCES := $(wildcard tools/runsbx/*.c)

# The programs that runsbx starts. Heavy libraries stay in these, off the start-up path; a folder's
# rules.mk adds its own.
HELPERS := $(SENTRY)

.PHONY: all install uninstall clean
all: $(RUNSBX)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(SANITIZER) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.o: %.S
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) -fcf-protection -Wa,-I$(BUILD)/gen -MMD -MP -c -o $@ $<

# The stub runs inside guests, before any library is there.
STUB_CFLAGS := -O2 -ffreestanding -fbuiltin -fno-stack-protector -fno-pie -mgeneral-regs-only \
	-fno-asynchronous-unwind-tables -fcf-protection=none -fno-tree-loop-distribute-patterns
STUB := platform/x86_64/stub

$(BUILD)/gen/stub.lds: $(STUB)/stub.lds.S platform/x86_64/stub_abi.h
	@mkdir -p $(@D)
	$(CC) -I. -E -P -o $@ $<

$(BUILD)/gen/stub: $(wildcard $(STUB)/*.[chS]) platform/view_abi.h $(BUILD)/gen/stub.lds
	$(CC) $(LANGUAGE) $(WARNINGS) $(STUB_CFLAGS) -nostdlib -static -no-pie -s \
		-Wl,--build-id=none,-z,max-page-size=4096 -T $(BUILD)/gen/stub.lds -o $@ \
		$(filter-out %.h %.lds %.lds.S,$^)

$(BUILD)/obj/platform/x86_64/stub_image.o: $(BUILD)/gen/stub

# A thin archive keeps paths, so two files may share a name.
$(LIBRARY): $(call objects,$(LIBRARY_SOURCES))
	@rm -f $@
	@$(AR) rcsTP $@ $^

$(RUNSBX): $(call objects,$(RUNSBX_SOURCES)) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^

$(SENTRY): $(call objects,sentry/main.c) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^ -pthread

install: all
	install -D -m 755 $(RUNSBX) "$(DESTDIR)$(PREFIX)/bin/runsbx"
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/libexec/runsbx" $(HELPERS)
	for file in $(SHARED_FILES); do \
		install -D -m 644 $(BUILD)/$$file "$(DESTDIR)$(PREFIX)/$$file" || exit; done
	install -D -m 755 tools/ci/make-shell "$(DESTDIR)$(PREFIX)/share/runsbx/make-shell"

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/runsbx" \
		$(patsubst $(BUILD)/%,"$(DESTDIR)$(PREFIX)/%",$(HELPERS))
	rm -f $(patsubst %,"$(DESTDIR)$(PREFIX)/%",$(SHARED_FILES) share/runsbx/make-shell)
	-rmdir "$(DESTDIR)$(PREFIX)/libexec/runsbx" "$(DESTDIR)$(PREFIX)/share/runsbx"

clean:
	rm -rf $(BUILD)

include $(wildcard platform/*/*/rules.mk net/*/rules.mk tools/*/rules.mk test/rules.mk test/*/rules.mk)
all: $(HELPERS)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
