# The npm clients that test/e2e/cloud_run.c drives runsbx with. `make test` installs them.
CLIENTS := $(BUILD)/test/clients

$(CLIENTS)/node_modules/.package-lock.json: test/clients/package.json test/clients/package-lock.json
	@mkdir -p $(CLIENTS)
	cp $^ $(CLIENTS)
	cd $(CLIENTS) && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	@touch $@

.PHONY: clients
clients: $(CLIENTS)/node_modules/.package-lock.json
