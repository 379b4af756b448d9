GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
FUZZTIME ?= 30s
SIMULATION := ./engine/internal/service

.PHONY: build tools test race soak lint cross fuzz bench

build:
	CGO_ENABLED=0 go build -trimpath -o bin/minion ./cmd/minion

tools:
	scripts/test-packages
	go run ./cmd/minion tools install

# The scenarios spend much of their time waiting, so more run at once than there are cores.
test: tools
	go test -count=1 -parallel=4 -timeout=20m ./...

# wazero's compiler takes ten times as long under the race detector, so the kit's
# tests, which compile large modules, are left out. Exempting wazero alone with
# -gcflags gives false reports, since generic code is shared between packages.
race: tools
	CGO_ENABLED=1 go test -race -count=1 -timeout=20m $(SIMULATION) -seeds 40
	CGO_ENABLED=1 go test -race -count=1 -parallel=4 -timeout=30m $$(go list ./... | grep -v -e /policykit$$ -e /service$$)

soak: tools
	scripts/test-packages strace
	go test -count=1 -timeout=2h -tags soak $(SIMULATION) -run 'Simulation|Replays|Scale' -seeds 10000
	go test -count=1 -timeout=1h -tags soak ./tests -run 'Soak|Stalled' -v

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go mod tidy -diff
	go vet -tags soak ./...
	go run $(GOLANGCI_LINT) run --build-tags soak ./...

cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build ./...
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build ./...
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build ./...

fuzz: tools
	@set -e; grep -r '^func Fuzz' --include='*_test.go' . | sed -E 's,/[^/]*:func (\w+).*, \1,' | while read -r package target; do \
		echo "$$package $$target"; go test "$$package" -run '^$$' -fuzz "^$$target\$$" -fuzzminimizetime 1x -fuzztime $(FUZZTIME); \
	done

bench: tools
	go test ./policyhooks -run '^$$' -bench FreshCall -benchtime 30x
	go test ./policyhooks -run '^$$' -bench Runaway -benchtime 3x
	go test -count=1 -tags soak $(SIMULATION) -run Scale -v
	go test ./engine -run '^$$' -bench StartUp -benchtime 10x
