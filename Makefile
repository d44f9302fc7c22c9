# Needs Go, a C compiler (for the race detector), make and Python 3.
# Everything else is installed into .tools/, which git ignores.

MINISTACK_VERSION := 1.5.33
LINTER_VERSION    := v2.15.0

MINISTACK := .tools/ministack-$(MINISTACK_VERSION)
LINTER    := .tools/golangci-lint-$(LINTER_VERSION)
LAB       := internal/lab

# With this set, a missing emulator fails the tests instead of skipping them.
export BUCKETPLANE_MINISTACK := $(CURDIR)/$(MINISTACK)/bin/ministack

.PHONY: test lint model

test: $(MINISTACK)/installed
	go test -race -count=1 -timeout 20m ./...

lint: $(LINTER)/golangci-lint
	go build ./...
	go vet ./...
	$(LINTER)/golangci-lint run

model:
	sh internal/model/check.sh

$(MINISTACK)/installed:
	python3 -m venv $(MINISTACK)
	$(MINISTACK)/bin/python -m pip install --quiet ministack==$(MINISTACK_VERSION)
	touch $@

$(LINTER)/golangci-lint:
	GOBIN="$(CURDIR)/$(LINTER)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
