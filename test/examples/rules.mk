.PHONY: check-examples check-install
PAGES ?= README.md $(wildcard docs/*.md)

check-examples: all guests
	test/examples/run $(BUILD) $(PAGES)

check-install: deb
	test/examples/install $(BUILD)/runsbx_$(VERSION)_amd64.deb
