# Builds and checks the files of a release. It publishes nothing: see CONTRIBUTING.md.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Build and check the sdist and the wheel
        run: python3 tools/in_venv.py --group release python tools/build_release.py "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v6
        with:
          name: pytest-cudagrader-${{ github.ref_name }}
          path: dist/
          if-no-files-found: error
