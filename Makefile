# Needs Go, git, a C compiler (for the race detector), make and Python 3. What the
# targets need beyond that goes into .tools/, which git ignores. CONTRIBUTING.md lists
# the targets.

MINISTACK_VERSION := 1.5.33
LINTER_VERSION    := v2.15.0
APIDIFF_VERSION   := v0.0.0-20261121134650-e1094eeca1b5

# The commit of each release.
COMMIT_OF_release-1 := 74f76bb
COMMIT_OF_release-2 := 0c3f5b6

MINISTACK := .tools/ministack-$(MINISTACK_VERSION)
LINTER    := .tools/golangci-lint-$(LINTER_VERSION)
APIDIFF   := .tools/apidiff-$(APIDIFF_VERSION)
RELEASED  := .tools/release-1/bucketplane .tools/release-2/bucketplane
COMPACTOR := .tools/release-2/compactor
LAB       := internal/testonly/lab
TAGS      := bench,kvstory,planted,servers
MUTATE    ?= -tests ./cachesync ./cachesync/internal/plan ./cachesync/internal/apply
FUZZTIME  ?= 60s
VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/arm64 windows/amd64

SIMULATIONS := $(addprefix simulation-,lease commitlog replica sqlitedb cachesync)

# With these set, a missing program fails the tests instead of skipping them.
export BUCKETPLANE_MINISTACK := $(CURDIR)/$(MINISTACK)/bin/ministack
export BUCKETPLANE_RELEASES  := $(CURDIR)/.tools

.PHONY: test race lint compatibility cross tidy dist model torture simulation histories story kvstory dbstory planted mutate fuzz servers bench results $(SIMULATIONS)
.NOTPARALLEL:

# The race detector makes tests several times as slow. So the packages with sweeps and simulations
# run whole without it, and under it with -short and without the longest; make race leaves nothing out.
# The tests of the command, and the stories, drive programs that it would not see.
# The packages that wait longest come first. The command's tests start dozens of processes at
# once, so only packages whose tests are nearly all in fake time run beside them.
DRIVING      := ./cmd/bucketplane ./internal/testonly/project
IN_FAKE_TIME := ./replica ./sqlitedb/...
IN_REAL_TIME := ./lease ./conformance ./cachesync ./commitlog ./controlplane
SWEEPING     := $(IN_REAL_TIME) $(IN_FAKE_TIME)
LONGEST      := ^(Example|TestEveryPeriodOfAYear|TestAStuckPathIsTriedAgain)
TEST         := test -count=1 -timeout 30m -p 3
export GORACE := atexit_sleep_ms=0

# A test program that has the clouds' SDKs takes seconds to link. With -o, go keeps it, and links
# it again only when its code has changed. No two packages in one line may have the same name.
PLAIN := $(TEST) -ldflags='-s -w' -o "$(CURDIR)/.tools/tests/plain/"
RACE  := $(TEST) -ldflags='-s -w' -o "$(CURDIR)/.tools/tests/race/" -race

test: $(MINISTACK)/installed $(RELEASED) $(COMPACTOR)
	go $(PLAIN) $(DRIVING) $(IN_FAKE_TIME)
	go $(PLAIN) $(IN_REAL_TIME)
	go $(RACE) -short -skip '$(LONGEST)' $(SWEEPING)
	go $(RACE) ./localstore ./migrate $$(go list ./... | grep -vxF "$$(go list $(DRIVING) $(SWEEPING))")
	go -C $(LAB) $(PLAIN) ./story ./...

race: $(MINISTACK)/installed $(RELEASED)
	go $(TEST) -race $(SWEEPING)
	go -C $(LAB) $(TEST) -race ./histories

lint: $(LINTER)/golangci-lint
	go build ./...
	go vet -tags $(TAGS) ./...
	go -C $(LAB) vet -tags $(TAGS) ./...
	$(LINTER)/golangci-lint run --build-tags $(TAGS)
	cd $(LAB) && $(CURDIR)/$(LINTER)/golangci-lint run --build-tags $(TAGS)

compatibility: $(APIDIFF)/apidiff
	sh scripts/apidiff.sh $(APIDIFF)/apidiff

cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -trimpath ./cmd/bucketplane ./conformance
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -trimpath ./cmd/bucketplane ./conformance

tidy:
	go mod tidy -diff
	go -C $(LAB) mod tidy -diff

dist:
	sh scripts/dist.sh "$(VERSION)" $(PLATFORMS)

model:
	sh internal/testonly/model/check.sh

torture: race simulation histories story kvstory dbstory planted fuzz

simulation: $(SIMULATIONS)

# The heap's profile grows with the seeds, and would take most of each garbage collection.
$(SIMULATIONS): simulation-%:
	GODEBUG=memprofilerate=0 BUCKETPLANE_TORTURE=1 go test -count=1 -timeout 180m -v -run '^(TestSimulation|TestGeneratedSQL.*)$$' ./$*

kvstory: $(MINISTACK)/installed
	go -C $(LAB) test -count=1 -timeout 60m -v -tags kvstory ./kvstory

histories story dbstory: $(MINISTACK)/installed
	BUCKETPLANE_TORTURE=1 go -C $(LAB) test -count=1 -timeout 60m -v ./$@

planted: $(MINISTACK)/installed
	go test -count=1 -timeout 180m -v -tags planted -run Caught ./internal/testonly/planted

mutate:
	go run ./internal/testonly/mutate $(MUTATE)

# A small sample in one package and its internal ones, such as mutate-lease. One survivor weighs more in it.
mutate-%:
	go run ./internal/testonly/mutate -count 30 -least 80 -tests ./$* ./$* $(addprefix ./,$(wildcard $*/internal/*))

fuzz:
	sh scripts/fuzz.sh $(FUZZTIME)

servers: $(MINISTACK)/installed
	go -C $(LAB) test -count=1 -timeout 30m -v -tags servers ./servers

bench: $(MINISTACK)/installed $(RELEASED)
	go -C $(LAB) test -count=1 -timeout 60m -v -tags bench ./bench

# One section of the benchmark, such as bench-sync.
bench-%: $(MINISTACK)/installed $(RELEASED)
	go -C $(LAB) test -count=1 -timeout 60m -v -tags bench -run 'Bench/^$*$$' ./bench

results:
	@git show HEAD:docs/results.md | go run ./internal/testonly/results $(wildcard .tools/runs/*.txt)

# The output of a long run that has passed, after a line that says what was tested.
.tools/runs/%.txt:
	@mkdir -p $(@D)
	@echo "make $*: the output goes to $@.part" >&2
	@git describe --always --dirty >$@.part
	@$(MAKE) --no-print-directory $* >>$@.part 2>&1
	@mv $@.part $@

$(MINISTACK)/installed:
	python3 -m venv $(MINISTACK)
	$(MINISTACK)/bin/python -m pip install --quiet ministack==$(MINISTACK_VERSION)
	touch $@

$(LINTER)/golangci-lint:
	GOBIN="$(CURDIR)/$(LINTER)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

$(APIDIFF)/apidiff:
	GOBIN="$(CURDIR)/$(APIDIFF)" go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

# A release's command, from this repository's history, to run beside today's.
$(RELEASED): .tools/%/bucketplane:
	sh scripts/buildrelease.sh $(COMMIT_OF_$*) $@ cmd/bucketplane

# The second release's command cannot compact a log, so a program is built on its library.
$(COMPACTOR):
	sh scripts/buildrelease.sh $(COMMIT_OF_release-2) $@ compactor internal/testonly/rig/testdata/compactor
