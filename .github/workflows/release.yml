# A tag such as v0.1.0 makes a draft release with the static archives and their checksums.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install the Rust that Cargo.toml names
        run: |
          rust=$(sed --quiet 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install --profile minimal "$rust"
          rustup default "$rust"
      - name: Build and pack
        run: SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) packaging/release dist
      - name: Check that the archive is static and has the tag's version
        run: |
          tar --extract --file dist/*.tar.gz --directory "$RUNNER_TEMP" --strip-components=1
          test "$(sudo chroot "$RUNNER_TEMP" /ic-gateway --version)" = "ic-gateway ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/

  publish:
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
