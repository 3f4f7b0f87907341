name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  package:
    # The binary needs the glibc that it is linked against, so this is the oldest runner.
    runs-on: ubuntu-22.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Package
        run: PATH=$PATH:$CONDA/bin ./dev package
      - name: Check that the tag is the version
        run: test -f "target/dist/nodeseal-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: target/dist

  # Apart, so that no dependency's build script runs beside a token that can write.
  publish:
    needs: package
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*
