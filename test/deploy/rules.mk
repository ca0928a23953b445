# `make check-deploy DEPLOY=admission` selects; see `test/deploy/run --help`.
.PHONY: check-deploy
check-deploy:
	@tools/deps/install test deploy
	@$(MAKE) $(PARALLEL) -s all clients
	@KUBERNETES_BIN='$(KUBERNETES_BIN)' test/deploy/run --build $(BUILD) $(DEPLOY)
