# docs/testing.md says what each target needs.

export CGO_ENABLED := 0
export RIG_HOME ?= /var/tmp/rig

TOOLS ?= /var/tmp/tools
LINTER := $(TOOLS)/bin/golangci-lint
LINTER_VERSION := 2.12.2
GORELEASER := $(TOOLS)-goreleaser/bin/goreleaser
GORELEASER_VERSION := 2.11.2
# "linux-amd64" leaves the other platforms out of "make dist".
export DIST_PLATFORMS ?= all
RIG := testdata/rig/rig
# "./..." leaves testdata out.
ALL_CODE := ./... ./testdata/e2e ./testdata/etcdtest ./testdata/s3test ./testdata/openshift

# RUN picks tests of testdata/e2e by name, and SKIP leaves some out.
RUN ?= .
SKIP ?=
TAGS := e2e
ROOT_TEST := REQUORUM_ETCD_3_4=$(RIG_HOME)/cache/etcd/3.4 go test -count=1 -p 1
# An interrupted test cannot take its own rig down.
RIG_TEST = trap '$(RIG) purge e2e-' EXIT; trap 'exit 1' INT TERM; $(ROOT_TEST) -v -run '$(RUN)' -skip '$(SKIP)' ./testdata/e2e

.PHONY: build dist reference releaser test vet lint linter rig e2e e2e-rig e2e-packages e2e-install soak bench

build:
	go build -ldflags='-s -w' -o bin/requorum ./cmd/requorum

dist: build releaser
	COMMIT=$$(git rev-parse HEAD) $(GORELEASER) release --snapshot --clean

releaser: $(GORELEASER)

$(GORELEASER):
	micromamba create -y -q -p $(TOOLS)-goreleaser --override-channels -c conda-forge goreleaser=$(GORELEASER_VERSION)

reference:
	go test ./cmd/requorum -run TestReferenceIsCurrent -update

test:
	go test -timeout 25m ./...

vet:
	go vet -tags e2e,soak,install,bench $(ALL_CODE)

# The linter's cache holds absolute paths, so one that checkouts share reports on files that are gone.
lint: linter
	GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache $(LINTER) run $(ALL_CODE)

linter: $(LINTER)

$(LINTER):
	if command -v micromamba >/dev/null; then \
		micromamba create -y -q -p $(TOOLS) --override-channels -c conda-forge golangci-lint=$(LINTER_VERSION); \
	else \
		GOBIN=$(TOOLS)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION); \
	fi

rig:
	testdata/rig/packages openssh-server sudo busybox zsh fish tcsh age zstd curl
	mkdir -p /run/sshd
	$(RIG) prepare

e2e: e2e-rig e2e-packages

e2e-packages: rig
	$(ROOT_TEST) -tags e2e -timeout 20m -run '^TestE2E' ./...

e2e-install:
	$(MAKE) dist DIST_PLATFORMS=linux-amd64
	$(MAKE) e2e-rig RUN=TestInstalls TAGS=e2e,install

e2e-rig: build rig
	$(RIG_TEST) -tags $(TAGS) -timeout 60m

soak: build rig
	$(RIG_TEST) -tags soak -timeout 3h
	$(ROOT_TEST) -tags soak -timeout 3h ./...
	REQUORUM_TRIALS=100 go test ./snapshot/... -run TestNoAcknowledgedWriteIsLost -count=1 -timeout 3h

# bin/bench.log has each run's steps.
bench: RUN = TestBench
bench: build rig
	$(RIG_TEST) -tags e2e,bench -timeout 3h | tee bin/bench.log | grep -E '^(--- |FAIL|ok|panic)'
	@echo; echo '| Work | requorum | Against | Ratio | Target |'; grep '^| ' bin/bench.log; grep -q '^ok' bin/bench.log
