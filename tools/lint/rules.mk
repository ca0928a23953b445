# `make lint` runs every check, and each lint-* target runs one. A file that passes a check gets
# a stamp, so a second run looks only at what changed.

LINT := $(BUILD)/lint
LINT_FOLDERS := $(wildcard .ci platform fs net sentry tools test)
LINT_CHECKS := lint-format lint-layers lint-shell lint-python lint-compiler lint-cppcheck lint-tidy

.PHONY: lint $(LINT_CHECKS)
lint:
	@tools/deps/install lint
	@$(MAKE) $(PARALLEL) -s all
	@$(MAKE) $(PARALLEL) -s --keep-going --output-sync $(LINT_CHECKS)
	@echo "lint: clean"

# Other goals need not pay for the search through the tree.
ifneq ($(filter $(LINT_CHECKS) $(LINT)/%,$(MAKECMDGOALS)),)

LINT_FILES := $(shell find $(LINT_FOLDERS) -type f -not -name '*.pyc')
scripts_for = $(shell awk 'FNR == 1 && /^.!.*[\/ ]$(1)/ { print FILENAME }' $(LINT_FILES))

LINT_C := $(filter %.c,$(LINT_FILES))
LINT_HEADERS := $(filter %.h,$(LINT_FILES))
LINT_SOURCE := $(filter-out test/%,$(LINT_C))
LINT_SHELL := $(sort $(filter %.sh,$(LINT_FILES)) $(call scripts_for,(ba)?sh))
LINT_PYTHON := $(sort $(filter %.py,$(LINT_FILES)) $(call scripts_for,python))

LINT_CFLAGS = $(LANGUAGE) $(CPPFLAGS)
$(LINT)/platform/x86_64/stub/%: LINT_CFLAGS += -ffreestanding

# Warnings that come and go with gcc's version and optimiser, and so must not stop a user's build.
LINT_WARNINGS := -Wduplicated-branches -Wduplicated-cond -Wlogical-op -Wnull-dereference \
	-Wold-style-definition -Wredundant-decls -Wmissing-declarations -Wnested-externs \
	-Wshift-overflow=2 -Warray-bounds=2 -Wformat-overflow=2 -Walloca -Wtrampolines

CPPCHECK := cppcheck --quiet --error-exitcode=1 --template=gcc --std=c11 --platform=unix64 \
	--enable=warning,performance,portability --inline-suppr --library=gnu \
	--suppressions-list=tools/lint/cppcheck-suppressions -D__GNUC__ -D__x86_64__ \
	'-Djson_object_foreach(object,key,value)=while (((key) = json_key(object)) && ((value) = json_value(object)))'

# By default the analyzer spends seconds on each function with a loop, which CI has no time for.
ANALYZER_NODES ?= 25000
ANALYZER_FLAGS := -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

stamps = $(patsubst %,$(LINT)/%.$(1),$(2))

lint-format: $(LINT)/format
lint-compiler: $(call stamps,compiler,$(LINT_SOURCE))
lint-cppcheck: $(call stamps,cppcheck,$(LINT_SOURCE))
lint-tidy: $(call stamps,tidy,$(LINT_C))
lint-shell: $(call stamps,shellcheck,$(LINT_SHELL))

lint-layers:
	tools/lint/layers $(LINT_C) $(LINT_HEADERS) $(filter %.S,$(LINT_FILES))

lint-python:
	/usr/bin/python3 -m flake8 --max-line-length 100 $(LINT_PYTHON)
	/usr/bin/python3 -m mypy --strict --no-error-summary --scripts-are-modules \
		--cache-dir $(LINT)/mypy $(filter-out test/%,$(LINT_PYTHON))

# One run for all that changed, since clang-format takes longer to start than to check a file.
$(LINT)/format: $(LINT_C) $(LINT_HEADERS) .clang-format
	@mkdir -p $(@D)
	clang-format --dry-run -Werror $(filter %.c %.h,$(if $(filter .clang-format,$?),$^,$?))
	@touch $@

$(LINT)/%.shellcheck: %
	@mkdir -p $(@D)
	shellcheck --external-sources --source-path=SCRIPTDIR $<
	@touch $@

# Stands for a file with all that it includes. `all` makes the generated headers.
.PRECIOUS: $(LINT)/%.headers
$(LINT)/%.headers: % tools/lint/rules.mk | all
	@mkdir -p $(@D)
	$(CC) $(LINT_CFLAGS) -MM -MP -MT $@ -MF $@.d $<
	@touch $@

$(LINT)/%.compiler: $(LINT)/%.headers
	$(CC) $(LINT_CFLAGS) $(WARNINGS) $(LINT_WARNINGS) -O2 -S -o /dev/null $*
	@touch $@

$(LINT)/%.cppcheck: $(LINT)/%.headers tools/lint/cppcheck-suppressions
	$(CPPCHECK) $(filter -D% -I%,$(LINT_CFLAGS)) $*
	@touch $@

# clang-tidy counts aloud the warnings that it hid, so it is heard only when it fails.
$(LINT)/%.tidy: $(LINT)/%.headers $(wildcard .clang-tidy test/.clang-tidy)
	findings=$$(clang-tidy --quiet $* -- $(LINT_CFLAGS) $(ANALYZER_FLAGS) 2>&1) || \
		{ printf '%s\n' "$$findings"; exit 1; }
	@touch $@

-include $(wildcard $(call stamps,headers.d,$(LINT_C)))

endif
