GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
FUZZTIME ?= 30s

.PHONY: build test lint cross fuzz bench

build:
	CGO_ENABLED=0 go build -trimpath -o bin/minion ./cmd/minion

# The scenarios spend much of their time waiting, so more run at once than there are cores.
# wazero's compiler takes ten times as long under the race detector, so the kit's
# tests, which compile large modules, run without it. Exempting wazero alone with
# -gcflags gives false reports, since generic code is shared between packages.
test:
	scripts/test-packages
	go run ./cmd/minion tools install
	go test -count=1 ./internal/policykit
	CGO_ENABLED=1 go test -race -count=1 -parallel=4 -timeout=20m $$(go list ./... | grep -v /policykit$$)

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go mod tidy -diff
	go vet ./...
	go run $(GOLANGCI_LINT) run ./...

cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build ./...
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build ./...
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build ./...

fuzz:
	go test ./engine/internal/inert -run '^$$' -fuzz FuzzMarkdown -fuzzminimizetime 1x -fuzztime $(FUZZTIME)
	go test ./engine/internal/config -run '^$$' -fuzz FuzzParse -fuzztime $(FUZZTIME)
	go test ./policyhooks -run '^$$' -fuzz FuzzLoad -fuzztime $(FUZZTIME)
	go test ./policyhooks/internal/wasm -run '^$$' -fuzz FuzzRewrite -fuzztime $(FUZZTIME)

bench:
	scripts/test-packages
	go test ./policyhooks -run '^$$' -bench FreshCall -benchtime 30x
	go test ./policyhooks -run '^$$' -bench Runaway -benchtime 3x
