# `make bench BENCH='find --peers runsbx'` selects; see `tools/bench/run --help`.
.PHONY: bench
bench:
	@tools/deps/install bench
	@$(MAKE) $(PARALLEL) -s all
	@tools/bench/run --runsbx $(RUNSBX) $(BENCH)
