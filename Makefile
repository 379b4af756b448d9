GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
FUZZTIME ?= 30s
# The scenarios that make test leaves to make test-long, so as to stay under ten minutes on two cores.
MORE_LONG := AnswerThatBreaks|Huge|AuditLimits|Skill|SecurityAudit|Reports|Held|Narrowing|Broken|BadModule|NoAnswer|BlockReason|ResultIsHeld|Replay|Init|CheckSays|CheckWith|WrongCalls|StatusOf|Policies|Person|Choices|Damaged|ProviderDialects|Mentions|Repositories|Setup
LONG := ^Test(Field|Demo[A-Z]|Lapsed|DefaultLimits|BadSetUp|UnsafeFork|Critic|Policy|Render|Reload|ShellGuard|Remote|Usage|Budget|Browser|Follow|Agent|EveryAction|Run[A-Zs]|Tools|HostileJobs|ChangesThat|SignIn|Edits|Added|Login|JobsThatRefresh|$(MORE_LONG))
TAGS := soak,fleet,nix,older,vm,dist,live,man
SIMULATION := ./engine/internal/service

.PHONY: build dist tools test test-long test-dist test-live test-fleet test-nix test-module test-older test-vm units soak lint cross fuzz bench

build:
	CGO_ENABLED=0 go build -trimpath -o bin/minion ./cmd/minion

dist:
	scripts/dist

tools:
	scripts/test-packages
	go run ./cmd/minion tools install

# The scenarios spend much of their time waiting, so more run at once than there are cores.
# Under the race detector, wazero's compiler and the simulation take ten times as long.
# Exempting wazero alone with -gcflags gives false reports, since generic code is shared
# between packages.
test: tools
	go test -count=1 ./internal/policykit $(SIMULATION)
	CGO_ENABLED=1 go test -race -count=1 $(SIMULATION) -run 'TestSimulation' -seeds 8
	CGO_ENABLED=1 go test -race -count=1 -parallel=4 -timeout=20m $$(go list ./... | grep -v -e /policykit$$ -e /service$$ -e /tests$$)
	CGO_ENABLED=1 go test -race -count=1 -parallel=4 -timeout=20m ./tests -skip '$(LONG)'

test-long: tools
	go test -count=1 -parallel=4 -timeout=20m ./tests -run '$(LONG)'

test-dist: tools
	go test -count=1 -timeout=30m -tags dist ./tests -run '^TestDist'

test-live: tools
	go test -count=1 -timeout=2h -tags live ./tests -run '^TestLive$(LIVE)' -v

test-fleet: tools
	kubernetes=$$(scripts/conda-tools kubernetes kubernetes-server=1.34 kubernetes-client=1.34 etcd) && \
		PATH="$$kubernetes:$$PATH" go test -count=1 -tags fleet ./tests -run Fleet

test-nix: tools
	scripts/test-packages nix:nix-bin systemd-analyze:systemd
	linters=$$(scripts/conda-tools nix-lint statix deadnix actionlint) && $$linters/statix check . && $$linters/deadnix --fail && $$linters/actionlint
	find . -name '*.nix' -exec nix-instantiate --store dummy:// --parse {} + >/dev/null
	go mod download
	go test -count=1 -timeout=20m -tags nix ./tests -run '^TestNix'

# NIXPKGS_LIB is the lib folder of nixpkgs, or of nix-community/nixpkgs.lib.
test-module: tools
	go test -count=1 -tags nix ./tests -run '^TestModule'

test-older: tools
	go test -count=1 -timeout=20m -tags older ./tests -run '^TestOlder'

test-vm: tools
	scripts/test-packages debootstrap qemu-system-x86_64:qemu-system-x86 mkfs.ext4:e2fsprogs systemctl:systemd
	root=$$(scripts/guest-root) && MINION_GUEST_ROOT=$$root go test -count=1 -timeout=40m -tags vm ./tests -run '^TestVM' -v

units:
	for unit in minion.service minion-once.service minion-worker.service minion-provision.service provisioned.conf; do \
		nix --extra-experimental-features nix-command eval --store dummy:// --raw --file nix/unit-files.nix "\"$$unit\"" >packaging/systemd/$$unit || exit; \
	done

soak: tools
	scripts/test-packages strace
	go test -count=1 -timeout=2h -tags soak $(SIMULATION) -run 'Simulation|Replays|Scale' -seeds 10000
	go test -count=1 -timeout=1h -tags soak ./tests -run 'Soak|Stalled' -v

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go mod tidy -diff
	go vet -tags $(TAGS) ./...
	go run $(GOLANGCI_LINT) run --build-tags $(TAGS) ./...

cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build ./...
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build ./...
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build ./...

fuzz: tools
	@set -e; grep -r '^func Fuzz' --include='*_test.go' . | sed -E 's,/[^/]*:func (\w+).*, \1,' | while read -r package target; do \
		echo "$$package $$target"; go test "$$package" -run '^$$' -fuzz "^$$target\$$" -fuzzminimizetime 1x -fuzztime $(FUZZTIME); \
	done

# One package at a time, so that none disturbs another.
BENCH := go test -run '^$$' -timeout=30m -bench
bench: tools
	$(BENCH) 'Review|Hint' -benchtime 9x ./engine/internal/bench
	$(BENCH) Checkout -benchtime 5x ./engine/internal/source
	$(BENCH) FirstByte -benchtime 1000x ./engine/internal/broker
	$(BENCH) StreamMemory -benchtime 1x ./engine/internal/broker
	$(BENCH) FreshCall -benchtime 300x ./policyhooks
	$(BENCH) Runaway -benchtime 3x ./policyhooks
	$(BENCH) Idle -benchtime 1x ./engine/internal/bench
	$(BENCH) TenTimes/repositories -benchtime 1x ./engine/internal/bench
	$(BENCH) 'TenTimes/(jobs|diff)' -benchtime 3x ./engine/internal/bench
	$(BENCH) StartUp -benchtime 10x ./engine
	$(BENCH) FiftyWorkers -benchtime 3x ./engine/internal/pool
	$(BENCH) MillionCalls -benchtime 5x ./engine/internal/usage
	go test -count=1 -tags soak $(SIMULATION) -run Scale -v
