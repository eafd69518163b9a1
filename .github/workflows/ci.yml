name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        node: ["26.10", "26"]
    # As root on Debian, the tests install the servers that they need.
    container:
      image: node:${{ matrix.node }}-bookworm
      # The full-disk tests mount a small file system.
      options: --init --privileged
    steps:
      - uses: actions/checkout@v5
        with:
          # The upgrade tests build release 0.1.0 from the history.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - run: docker compose --profile monitoring up --build --wait
      - name: A retry is replayed
        run: |
          charge() {
            curl -sSi http://127.0.0.1:8080/v1/charges -H 'Idempotency-Key: order-1' --json '{"amount":4500,"currency":"gbp"}'
          }
          charge | grep '^HTTP/1.1 201'
          charge | grep -i '^Idempotent-Replayed: true'
      - if: failure()
        run: docker compose --profile monitoring logs
