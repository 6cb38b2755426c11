# `make demo` and `make test` install what they lack on Debian or Ubuntu, and say so.

SHELL := /bin/bash
.SHELLFLAGS := -eu -o pipefail -c
.ONESHELL:
.SILENT:
.NOTPARALLEL:
.PHONY: demo test test-deploy soak lint extension stubs packages rust python seaweedfs kubernetes

export PATH := $(PATH):$(HOME)/.cargo/bin:$(CURDIR)/.tools/bin
export FEEDMILL_TEST_PYTHON ?= $(CURDIR)/.venv/bin/python
export FEEDMILL_TEST_WEED ?= $(CURDIR)/.tools/seaweedfs/bin/weed

# cmake and nasm build libjpeg-turbo. Mesa's lavapipe runs the kernels where there is no GPU.
PACKAGES := build-essential ca-certificates cmake curl nasm libvulkan1 mesa-vulkan-drivers
RUST_VERSION := $(shell sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)

# For your own images: make demo DATA=/path/to/class-folders
demo: rust
	echo "Building feedmill; the first time takes a few minutes."
	cargo run --release --locked --package feedmill -- demo $${DATA:+--data "$$DATA"}

test: lint seaweedfs extension
	cargo test --workspace --locked
	PYTHONPATH="$$PWD/python" "$$FEEDMILL_TEST_PYTHON" -m pytest --quiet

# The slow tests, and then random faults for 20 minutes, or: make soak MINUTES=10
soak: rust
	slow="cargo test --workspace --locked --test cluster --test engine -- --ignored --test-threads 1 --nocapture"
	$$slow --skip soak::
	FEEDMILL_SOAK_MINUTES=$${MINUTES:-20} $$slow soak::

# The image, Compose and the chart, as root with Docker. OPTIONS=--from-source compiles in the Dockerfile.
test-deploy: PACKAGES += debootstrap python3-venv
test-deploy: python kubernetes $(if $(filter --from-source,$(OPTIONS)),rust,extension)
	"$$FEEDMILL_TEST_PYTHON" -m pytest --verbose --capture=no deploy/tests $(OPTIONS)

# Makes python/feedmill importable in place. With --all-targets, it shares its build with the tests.
extension: rust
	cargo build --workspace --all-targets --locked
	ln -sf "$$(realpath "$${CARGO_TARGET_DIR:-target}")/debug/libfeedmill_python.so" python/feedmill/_native.abi3.so

# Writes the stubs and docs/operators.md anew, after a change to the operators or the expression functions.
stubs: extension python
	"$$FEEDMILL_TEST_PYTHON" python/write_stubs.py
	PYTHONPATH="$$PWD/python" "$$FEEDMILL_TEST_PYTHON" python/write_operator_docs.py

test soak: PACKAGES += redis-server
test lint stubs: PACKAGES += python3-venv
lint: rust python
	if ! cargo fmt --version >/dev/null 2>&1 || ! cargo clippy --version >/dev/null 2>&1; then
	    echo "Installing rustfmt and clippy with rustup."
	    rustup component add rustfmt clippy
	fi
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	"$$FEEDMILL_TEST_PYTHON" -m ruff check .
	"$$FEEDMILL_TEST_PYTHON" -m ruff format --check .
	"$$FEEDMILL_TEST_PYTHON" -m mypy

packages:
	if ! command -v dpkg-query >/dev/null; then
	    echo "This is not Debian or Ubuntu: install your system's equivalents of $(PACKAGES)."
	    exit 0
	fi
	missing=
	for package in $(PACKAGES); do
	    [[ $$(dpkg-query --show --showformat '$${db:Status-Status}' $$package 2>/dev/null) == installed* ]] ||
	        missing+=" $$package"
	done
	[[ $$missing ]] || exit 0
	echo "Installing with apt:$$missing"
	sudo=$$([[ $$EUID == 0 ]] || echo sudo)
	$$sudo apt-get update -qq
	$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing

rust: packages
	if ! command -v cargo >/dev/null; then
	    echo "Installing Rust with rustup into ~/.cargo; add ~/.cargo/bin to your PATH to use it yourself."
	    curl --proto '=https' --tlsv1.2 -fsS https://sh.rustup.rs | sh -s -- -y --no-modify-path
	fi
	found=$$(cargo --version | cut -d ' ' -f 2)
	if ! printf '%s\n' $(RUST_VERSION) "$$found" | sort --version-sort --check=quiet; then
	    echo "Feedmill needs Rust $(RUST_VERSION), and this is $$found: run 'rustup update', or remove the system's cargo." >&2
	    exit 1
	fi

# An interpreter or an S3 server that the caller names is used as it is.
python: packages
	[[ $$FEEDMILL_TEST_PYTHON == "$$PWD/.venv/bin/python" ]] || exit 0
	cmp --silent requirements-dev.txt .venv/requirements-dev.txt && exit 0
	echo "Installing requirements-dev.txt into .venv."
	[[ -x .venv/bin/pip ]] || python3 -m venv .venv
	.venv/bin/python -m pip install --quiet --disable-pip-version-check --requirement requirements-dev.txt
	cp requirements-dev.txt .venv/

define need-micromamba
if ! command -v micromamba >/dev/null; then
    echo "Installing micromamba into .tools."
    platform=linux-$$(uname -m | sed s/x86_64/64/)
    curl --proto '=https' -fsSL --create-dirs --output .tools/bin/micromamba \
        https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$$platform
    chmod +x .tools/bin/micromamba
fi
endef

seaweedfs: packages
	[[ ! -x $$FEEDMILL_TEST_WEED ]] || exit 0
	$(need-micromamba)
	echo "Installing SeaweedFS, the tests' S3 server, from conda-forge into .tools."
	micromamba create --yes --quiet --prefix "$$PWD/.tools/seaweedfs" --channel conda-forge seaweedfs

kubernetes: packages
	[[ ! -x .tools/deploy/bin/kubelet ]] || exit 0
	$(need-micromamba)
	echo "Installing Kubernetes, Helm and Compose from conda-forge into .tools."
	micromamba create --yes --quiet --prefix "$$PWD/.tools/deploy" --channel conda-forge \
	    kubernetes-{server,node,client}=1.34 kubernetes-helm etcd coredns docker-compose actionlint
