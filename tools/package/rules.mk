# The man page, the completions and `make deb`.

SHARED_FILES := share/man/man1/runsbx.1 share/bash-completion/completions/runsbx \
	share/zsh/site-functions/_runsbx share/fish/vendor_completions.d/runsbx.fish

$(BUILD)/gen/describe: $(call objects,tools/package/describe.c) $(BUILD)/libtools.a $(LIBRARY)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) -o $@ $^

$(SHARED_FILES:%=$(BUILD)/%): $(BUILD)/gen/describe
	@mkdir -p $(@D)
	$< $(@F) > $@.tmp
	@mv $@.tmp $@

all: $(SHARED_FILES:%=$(BUILD)/%)

.PHONY: deb
deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) -s install DESTDIR=$(BUILD)/deb/debian/runsbx PREFIX=/usr
	tools/package/deb $(BUILD)/deb $(VERSION)
