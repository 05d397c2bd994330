# `make help` lists the targets. Each does its own set-up.
.DEFAULT_GOAL := help
.PHONY: help demo demo-docker reproduce hunt hunt-ext4 test lint cross unit cluster installs soak bench nightly dist setup tools bin/treacle
.PHONY: cloudnativepg
.PHONY: guests guest-docker guest-linux-6.1 guest-arm64
.PHONY: no-cluster own-clusters shared-cluster shared-examples shared-tests

# Targets run one after another, except those that are given to $(BOTH). A shell's & would not do: it makes a
# job ignore Ctrl-C, which several tests send.
BOTH = $(MAKE) --no-print-directory --keep-going -j2 SIDE_BY_SIDE=yes
ifndef SIDE_BY_SIDE
.NOTPARALLEL:
endif

export PATH := $(CURDIR)/bin:$(PATH):$(shell ls -d /usr/lib/postgresql/*/bin 2>/dev/null | tail -n 1)
export TREACLE_OUT ?= $(CURDIR)/artifacts
TIMEOUT := 30m

# Tests that make their own clusters run apart from the shared one, so that there is one at a time.
OWN_CLUSTER := ./internal/testing/clustertest/disturb ./internal/testing/clustertest/kind ./internal/testing/clustertest/withengine
# These compile Treacle from nothing, as a user does.
INSTALLS := ./internal/testing/clustertest/install
# These all start at once, and take turns by the slots of clustertest.Parallel.
SHARED_CLUSTER = $(shell go list ./internal/testing/clustertest/... | grep -vF $(patsubst .%,-e %,$(OWN_CLUSTER) $(INSTALLS)))
# The longest comes first; go test runs a package once, however often it is named.
EXAMPLES = ./examples/operator $(filter-out %/cloudnativepg,$(shell go list ./examples/...))
UNIT = $(shell go list ./... | grep -v -e /examples/ -e /internal/testing/clustertest -e /ci/checks)
SLOW_UNIT := ./internal/agent/faultfs ./internal/agent/attach ./internal/command/localrun
TOOLS := $(patsubst ci/tools/%/go.mod,bin/%,$(wildcard ci/tools/*/go.mod))
SCRIPTS = $(shell grep -rlE '^\#!/usr/bin/env bash' ci .ci examples)
GOTEST = go test -count=1 -vet=off -timeout $(TIMEOUT)

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 13

# A first run is mostly compiling. That takes half as long with no optimiser, no debugging information and little collection of garbage.
demo: export GOFLAGS := $(shell go env GOFLAGS) '-gcflags=all=-N -l -dwarf=false' -ldflags=-w
demo: export CGO_ENABLED := 0
demo: export GOGC := off
demo: export GOMEMLIMIT := 1GiB
# The node helper is built here, in the same way, or the standard library would be compiled a second time for it.
demo: export TREACLE_HELPER := $(CURDIR)/bin/demo-helper
demo: ## slow a real etcd on a kind cluster, and prove the cleanup
	ci/with-engine --tests=./examples/etcd sh -ec 'GOOS=linux go build -o "$$TREACLE_HELPER" ./cmd/treacle-node; exec "$$@"' sh \
		$(GOTEST) ./examples/etcd -v -ginkgo.v

demo-docker: ## the demo on Docker 26, with containerd 2.3 and runc 1.4 in the nodes
	ci/docker-demo

reproduce: setup bin/bugs/old/built bin/bugs/fixed/built ## replay four stores' power-loss bugs, and the Chaos Mesh bug that Treacle was written to catch
	go -C ci/bugs/drivers test ./ledger
	go run ./ci/bugs reproduce
	ci/with-engine $(GOTEST) ./examples/reproduce -v

cloudnativepg: bin/cloudnativepg/manager ## a real operator, from its own manifest, under disk, power and network faults
	CNPG=$$(go -C examples/cloudnativepg/manager mod download -json github.com/cloudnative-pg/cloudnative-pg | sed -n 's/.*"Dir": "\(.*\)",/\1/p') \
	ci/with-engine examples/cloudnativepg/build-image $(<D) $(GOTEST) -v -parallel 2 ./examples/cloudnativepg

hunt: setup bin/bugs/current/built ## search five current stores for power-loss bugs; FOR=10m and STORES narrow it
	go run ./ci/bugs -for $(or $(FOR),10m) hunt $(STORES)

# The mounts are in a namespace of their own, so that they go however the hunt ends.
hunt-ext4: setup bin/bugs/current/built ## the hunt's workloads, cut at random on a real ext4, to confirm what it finds
	unshare --mount go run ./ci/bugs -for $(or $(FOR),10m) hunt-ext4 $(STORES)

# The tests that start their own clusters mostly wait, so they run beside the work that needs no cluster.
test: setup tools ## everything that CI runs
	$(BOTH) no-cluster own-clusters
	$(MAKE) --no-print-directory shared-cluster

# The kernel can weigh a whole cluster the same as one thread of these, and its API server then answers in seconds.
no-cluster:
	nice $(MAKE) -j1 lint cross unit

lint: setup tools ## linters, import rules, the API baseline and the code in the docs
	go vet ./...
	golangci-lint run ./...
	$(GOTEST) ./ci/checks
	shellcheck $(SCRIPTS)
	actionlint ci/workflows/*.yml

# One build of everything serves both: it has the other system and the other processor. On Linux, only
# the packages that make system calls differ by processor, and the helper imports them all.
# Nothing here is run, so the optimiser is off.
cross: ## compile for macOS and for arm64
	GOOS=darwin GOARCH=arm64 go build -gcflags 'all=-N -l -dwarf=false' ./...
	GOOS=linux GOARCH=arm64 go build -o /dev/null ./cmd/treacle-node

# The slowest packages start first. Without GORACE, every process of a test would sleep for a second as it exits.
unit: setup tools ## tests with real mounts and databases but no cluster, with the race detector
	GORACE=atexit_sleep_ms=0 $(GOTEST) -race -p 4 $(SLOW_UNIT) $(UNIT)

cluster: own-clusters shared-cluster ## tests on real kind clusters

own-clusters: setup
	ci/with-engine $(GOTEST) -p 1 $(OWN_CLUSTER)

shared-cluster: setup tools
	ci/with-engine go run ./ci/with-cluster $(BOTH) shared-tests shared-examples

shared-tests:
	$(GOTEST) -p 16 -parallel 64 $(SHARED_CLUSTER)

# Ginkgo refuses -parallel, so the examples have a go test of their own.
shared-examples:
	$(GOTEST) -p 2 $(EXAMPLES)

installs: setup ## get Treacle in each way that users do, and run it on a cluster
	ci/with-engine go run ./ci/with-cluster $(GOTEST) $(INSTALLS)

soak: ## unit, cluster and installs, with the full count of every repeated test
	TREACLE_SOAK=1 $(MAKE) unit cluster installs TIMEOUT=2h

bench: setup tools ## the figures in docs/performance.md; fails on a miss
	$(GOTEST) -p 1 -run '^$$' -bench . -benchtime 1x $(UNIT); unit=$$?; \
	ci/with-engine $(GOTEST) -run '^$$' -bench . -p 1 -benchtime 1x ./internal/testing/clustertest/fixture ./internal/testing/clustertest/kind ./internal/testing/clustertest/disturb && exit $$unit

nightly: bin/treacle ## run the catalogue in shards, explore etcd, and compare it with earlier nights
	EXPLORE=builtin:etcd-linearizable ci/with-engine ci/nightly

guests: guest-linux-6.1 guest-arm64 guest-docker ## emulated machines: an older kernel, arm64, and Docker on cgroup v2 without root

guest-docker guest-linux-6.1 guest-arm64:
	ci/guests/run $(@:guest-%=%)

dist: ## release archives, in ./dist
	ci/dist

setup:
	@ci/setup

tools: $(TOOLS) bin/mongod

bin/treacle:
	go build -o $@ ./cmd/treacle

# Debian has no MongoDB.
bin/mongod:
	micromamba create --yes --quiet --override-channels --channel=conda-forge --prefix $(CURDIR)/bin/.mongodb mongodb
	ln -sf .mongodb/bin/mongod $@

# The layout of the operator's image. The manager copies itself into each database pod from the longer path.
bin/cloudnativepg/manager: examples/cloudnativepg/manager/go.mod
	@echo "compiling CloudNativePG's manager, which takes about 5 processor-minutes the first time"
	CGO_ENABLED=0 GOOS=linux go -C $(<D) build -gcflags all=-dwarf=false -ldflags '-s -w' \
		-o $(CURDIR)/$(@D)/operator/manager_$$(go env GOARCH) github.com/cloudnative-pg/cloudnative-pg/cmd/manager
	ln -sf operator/manager_$$(go env GOARCH) $@
	@touch $@

bin/%: ci/tools/%/go.mod
	GOBIN=$(CURDIR)/bin go -C $(<D) install tool
	@touch $@

bin/bugs/%/built: ci/bugs/%/go.mod $(wildcard ci/bugs/drivers/*/*.go)
	GOBIN=$(CURDIR)/$(@D) go -C $(<D) install -ldflags '-s -w' tool
	@touch $@
