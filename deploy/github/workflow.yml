# Copy this to .github/workflows/, and put the owner of your copy of perfsect in place of OWNER.
name: Performance

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write

jobs:
  perfsect:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          # A bisection needs the history.
          fetch-depth: 0
          persist-credentials: false
      - id: perfsect
        uses: OWNER/perfsect@main
        with:
          arguments: |
            --build=make -j4
            --run=./bench
            --min-effect=3%
      - if: ${{ !cancelled() && steps.perfsect.outputs.folder }}
        uses: actions/upload-artifact@v5
        with:
          name: perfsect
          path: ${{ steps.perfsect.outputs.folder }}
