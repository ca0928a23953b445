# What derives from the syscall table: the filters, at build time, and docs/syscalls.md.

TABLE_SOURCES := sentry/table.c sentry/table.h sentry/table.def sentry/table_rules.h \
	sentry/own_calls.def net/relay/own_calls.def \
	$(wildcard platform/x86_64/*.h) platform/channel.h platform/view_abi.h

$(BUILD)/gen/print-%: tools/gen/%.c $(TABLE_SOURCES)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -DTABLE_WITHOUT_HANDLERS $(ALL_LDFLAGS) -o $@ $< sentry/table.c -lseccomp

$(BUILD)/gen/filters.h: $(BUILD)/gen/print-filters
	$< > $@.tmp
	@mv $@.tmp $@

$(BUILD)/obj/sentry/filter.o: $(BUILD)/gen/filters.h

.SECONDARY: $(BUILD)/gen/print-filters $(BUILD)/gen/print-syscalls
.PHONY: docs check-docs
docs: $(BUILD)/gen/print-syscalls
	$< > docs/syscalls.md

check-docs: $(BUILD)/gen/print-syscalls
	@$< | cmp -s - docs/syscalls.md || { echo 'docs/syscalls.md is stale: run make docs'; exit 1; }
	@for count in $$($< | sed -n 's/^| Pass[^|]*| \([0-9]*\) |$$/\1/p'); do \
		grep -qw "$$count" docs/security.md || \
		{ echo "docs/security.md lacks the count of $$count calls that pass"; exit 1; }; done

check: check-docs
