# Each target runs the torchpatch command of its name. `make help` lists them and their variables.
TARGETS := help fetch apply build wheel install uninstall test test-build verify lint status export rebase line submit probe bench release-check clean

# make exports the variables of its command line. Naming them lets the tool tell them from those
# that the environment holds for other programs. ARGS passes further words.
typed := $(foreach name,$(.VARIABLES),$(if $(filter command,$(origin $(name))),$(name)))

.PHONY: $(TARGETS)
.NOTPARALLEL:

$(TARGETS):
	@scripts/torchpatch $@ --make-variables='$(strip $(typed))' $(if $(filter ARGS,$(typed)),$(ARGS))
