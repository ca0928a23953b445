.PHONY: demo
demo:
	@tools/deps/install demo
	@$(MAKE) $(PARALLEL) -s all
	@tools/demo/run $(RUNSBX)
