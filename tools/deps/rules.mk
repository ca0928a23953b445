# Names missing packages before anything is compiled. The goals below either need none, or
# install their own and then run make again.
SELF_SUFFICIENT_GOALS := clean uninstall demo test stress lint bench test-workloads check-deploy

ifneq ($(filter-out $(SELF_SUFFICIENT_GOALS),$(or $(MAKECMDGOALS),all)),)
MISSING_PACKAGES := $(shell CC='$(CC)' tools/deps/missing build)
ifneq ($(MISSING_PACKAGES),)
$(error missing packages: $(MISSING_PACKAGES); run tools/deps/install build)
endif
endif

# For the makes that those goals start: use every core, unless the caller chose a number.
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
