# Two copies of runsbx, whose sentries treat every task as a restored one. See docs/testing.md.

ALIASED_KINDS := aliased shifted
ALIASED_ROOT := $(BUILD)/test/bin

$(ALIASED_ROOT)/%/bin/runsbx: $(RUNSBX)
	install -D $< $@

$(ALIASED_ROOT)/aliased/libexec/runsbx/runsbx-sentry: WRAPPED := pids_note_birth
$(ALIASED_ROOT)/shifted/libexec/runsbx/runsbx-sentry: WRAPPED := pids_note_birth exec_commit
$(ALIASED_ROOT)/shifted/libexec/runsbx/runsbx-sentry: $(call objects,test/aliased/shifts.c)

# The other helpers are the build's own.
$(ALIASED_KINDS:%=$(ALIASED_ROOT)/%/libexec/runsbx/runsbx-sentry): \
		$(call objects,sentry/main.c test/aliased/ids.c) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(SANITIZER) $(ALL_LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%) -o $@ $(filter %.o,$^) \
		$(LIBRARY) -pthread
	@for name in $(notdir $(filter-out $(SENTRY),$(HELPERS))); do \
		ln -sf ../../../../../libexec/runsbx/$$name $(@D); done

e2e: $(foreach kind,$(ALIASED_KINDS),$(addprefix $(ALIASED_ROOT)/$(kind)/, \
	bin/runsbx libexec/runsbx/runsbx-sentry))
