# Gates a pull request: its tests and targets must pass, and so must each `fail_on` under `[diff]`.
# Set the repository's variable RULESIM to what pip should install: rulesim's git URL, or a wheel.
name: balance

on: pull_request

permissions:
  contents: read

jobs:
  balance:
    runs-on: ubuntu-latest
    env:
      RULESIM: ${{ vars.RULESIM }}
      BASE: ${{ github.event.pull_request.base.sha }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install "${RULESIM:?set this variable of the repository}"
      - name: What the change does
        run: |
          code=0
          rulesim diff . --rev "$BASE" --report "$RUNNER_TEMP/balance.md" || code=$?
          cat "$RUNNER_TEMP/balance.md" >> "$GITHUB_STEP_SUMMARY" || true
          exit "$code"
      - name: Tests and targets
        if: ${{ !cancelled() }}
        run: rulesim test
