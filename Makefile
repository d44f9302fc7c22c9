# Needs Go, a C compiler (for the race detector), make and Python 3. What test and
# lint need beyond that goes into .tools/, which git ignores. CONTRIBUTING.md lists
# the targets.

MINISTACK_VERSION := 1.5.33
LINTER_VERSION    := v2.15.0

MINISTACK := .tools/ministack-$(MINISTACK_VERSION)
LINTER    := .tools/golangci-lint-$(LINTER_VERSION)
LAB       := internal/lab
TAGS      := bench,planted,servers
FUZZTIME  ?= 60s
VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/arm64 windows/amd64

# With this set, a missing emulator fails the tests instead of skipping them.
export BUCKETPLANE_MINISTACK := $(CURDIR)/$(MINISTACK)/bin/ministack

.PHONY: test lint cross tidy dist model torture simulation histories story planted fuzz servers bench
.NOTPARALLEL:

test: $(MINISTACK)/installed
	go test -race -count=1 -timeout 30m ./...
	go -C $(LAB) test -race -count=1 -timeout 30m ./...

lint: $(LINTER)/golangci-lint
	go build ./...
	go vet -tags $(TAGS) ./...
	go -C $(LAB) vet -tags $(TAGS) ./...
	$(LINTER)/golangci-lint run --build-tags $(TAGS)
	cd $(LAB) && ../../$(LINTER)/golangci-lint run --build-tags $(TAGS)

cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -trimpath ./cmd/bucketplane ./conformance
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -trimpath ./cmd/bucketplane ./conformance

tidy:
	go mod tidy -diff
	go -C $(LAB) mod tidy -diff

dist:
	sh scripts/dist.sh "$(VERSION)" $(PLATFORMS)

model:
	sh internal/model/check.sh

torture: simulation histories story planted fuzz

simulation:
	BUCKETPLANE_TORTURE=1 go test -count=1 -timeout 60m -v -run '^TestSimulation$$' ./lease

histories story: $(MINISTACK)/installed
	BUCKETPLANE_TORTURE=1 go -C $(LAB) test -count=1 -timeout 60m -v ./$@

planted: $(MINISTACK)/installed
	go test -count=1 -timeout 60m -v -tags planted -run Caught ./internal/planted

fuzz:
	sh scripts/fuzz.sh $(FUZZTIME)

servers: $(MINISTACK)/installed
	go -C $(LAB) test -count=1 -timeout 30m -v -tags servers ./servers

bench: $(MINISTACK)/installed
	go -C $(LAB) test -count=1 -timeout 60m -v -tags bench ./bench

$(MINISTACK)/installed:
	python3 -m venv $(MINISTACK)
	$(MINISTACK)/bin/python -m pip install --quiet ministack==$(MINISTACK_VERSION)
	touch $@

$(LINTER)/golangci-lint:
	GOBIN="$(CURDIR)/$(LINTER)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
