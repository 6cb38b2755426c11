name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - name: Make room for the frameworks and the build
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - uses: Swatinem/rust-cache@v2
      - run: make test

  wheel:
    # The wheel needs this system's glibc or a later one.
    runs-on: ubuntu-22.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: Swatinem/rust-cache@v2
      - run: make rust
      - run: pipx run maturin build --release --out dist
      - name: Try it
        run: |
          python3 -m venv /tmp/clean
          /tmp/clean/bin/pip install dist/*.whl
          /tmp/clean/bin/python examples/train_numpy.py deploy/samples
      - uses: actions/upload-artifact@v4
        with: {name: wheel, path: dist}

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: docker build --file deploy/Dockerfile --tag feedmill .
      - run: docker build --file deploy/Dockerfile --tag feedmill-trainer --target trainer .
      - name: Try them
        run: |
          docker run --rm feedmill doctor
          docker run --rm feedmill-trainer examples/train_numpy.py samples
          helm lint --strict deploy/helm/feedmill
