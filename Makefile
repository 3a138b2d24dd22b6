# Written by `cuebox shim`, for GNU make.
#
#   make e2e REPO=NAME|PATH [PROFILE=NAME] [HOST=SSH_HOST] [KEEP=1] [WORKSTREAM_ID=ID]

cuebox_names := REPO REPO_ROOT PROFILE KEEP WORKSTREAM_ID STATE_HUB_URL SANDBOXER_COMPOSE_CMD
cuebox_typed := $(cuebox_typed) $(foreach name,HOST $(cuebox_names),$(if $(filter command,$(origin $(name))),$(name)))
cuebox_goal := $(.DEFAULT_GOAL)

# Values stay text: make does not expand them, and they reach cuebox in its environment, past the shell.
$(foreach name,$(cuebox_typed),$(eval override $(name) := $$(value $(name)))$(eval export $(name)))
cuebox_text = $(if $(filter environment,$(origin $1)),$(value $1),$($1))
$(foreach name,$(cuebox_names),$(eval e2e: export CUEBOX_MAKE_$(name) = $$(call cuebox_text,$(name))))

# Some shells export a HOST of their own, so only one on the command line counts.
e2e: export CUEBOX_MAKE_HOST = $(if $(filter HOST,$(cuebox_typed)),$(HOST))

.PHONY: e2e
e2e:
	@command -v cuebox >/dev/null || { echo 'cuebox is not on PATH. Install its package, or run "go install ./cmd/cuebox" in a clone of cuebox and add the bin folder of "go env GOPATH" to PATH.' >&2; exit 1; }
	@cuebox legacy make

# A Makefile that includes this one keeps its default goal.
ifneq ($(firstword $(MAKEFILE_LIST)),$(lastword $(MAKEFILE_LIST)))
.DEFAULT_GOAL := $(cuebox_goal)
endif
