# Each target runs the torchpatch command of its name, which reads variables such as LINE
# from the environment. `make help` lists both. ARGS passes further options.
TARGETS := help fetch apply build wheel test test-build verify lint status export rebase submit probe bench clean

.PHONY: $(TARGETS)
.NOTPARALLEL:

$(TARGETS):
	@scripts/torchpatch $@ $(ARGS)
