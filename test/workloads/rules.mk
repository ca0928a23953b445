# `make test-workloads WORKLOADS='git test_os'` selects; see `test/workloads/run --help`.
.PHONY: test-workloads
test-workloads:
	@tools/deps/install workloads
	@$(MAKE) $(PARALLEL) -s all
	@test/workloads/run --runsbx $(RUNSBX) $(WORKLOADS)
