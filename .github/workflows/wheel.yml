name: Release wheel

on:
  push:
    tags: ["v*"]
    # A tag's run reads the default branch's cache and no other tag's, so that branch fills it.
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: wheel-${{ github.ref }}

jobs:
  wheel:
    runs-on: ubuntu-24.04
    # On Debian the source comes from the pinned archive, without a clone of PyTorch.
    container: debian:bookworm
    timeout-minutes: 360
    env:
      PROFILE: release
      TORCHPATCH_CACHE: /var/cache/torchpatch
    defaults:
      run:
        shell: bash
    steps:
      - name: Install what the tool needs to start
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates git make python3 python3-venv zstd

      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Restore the downloads and compiled objects
        id: cache
        uses: actions/cache/restore@v5
        with:
          path: |
            /var/cache/torchpatch/ccache
            /var/cache/torchpatch/downloads
          key: release-${{ hashFiles('patches/2.6.0/base.toml') }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: release-${{ hashFiles('patches/2.6.0/base.toml') }}-

      # The step's own limit leaves time to save the cache, so that a rerun carries on.
      - name: Build
        timeout-minutes: 310
        run: make apply && make build

      - name: Save the downloads and compiled objects
        if: ${{ always() && steps.cache.outcome == 'success' }}
        uses: actions/cache/save@v5
        with:
          path: |
            /var/cache/torchpatch/ccache
            /var/cache/torchpatch/downloads
          key: ${{ steps.cache.outputs.cache-primary-key }}

      - name: Test the wheel
        run: make test-build

      - name: Show what the wheel was built from
        run: make status WHEEL="$(echo dist/*.whl)"

      - uses: actions/upload-artifact@v7
        with:
          name: torch-release-wheel
          path: dist/*.whl
          if-no-files-found: error
          compression-level: 0
