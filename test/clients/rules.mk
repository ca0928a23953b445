# The npm clients that the tests drive runsbx with. `make test` installs them.
CLIENTS := $(BUILD)/test/clients

$(CLIENTS)/node_modules/.package-lock.json: test/clients/package.json test/clients/package-lock.json
	@mkdir -p $(CLIENTS)
	cp $^ $(CLIENTS)
	cd $(CLIENTS) && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	@touch $@

.PHONY: clients
clients: $(CLIENTS)/node_modules/.package-lock.json

# The tests of the servers, under node:test. FILTER is a part of a file's name.
CLIENT_TESTS = $(wildcard test/clients/*$(FILTER)*.test.mjs)

.PHONY: check-clients
check: check-clients
check-clients: all
	@if ! test -d $(CLIENTS)/node_modules/e2b; then \
		echo "check-clients: skipped, since the npm clients are not installed; run make clients"; \
	elif test -n "$(CLIENT_TESTS)"; then \
		RUNSBX_BUILD=$(abspath $(BUILD)) node --test $(CLIENT_TESTS); \
	fi
