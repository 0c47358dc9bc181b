# The jobs convert the model once, measure on each target's own runner, and then choose. The DVC remote carries the
# files between jobs. Work whose inputs have not changed is not repeated, so a release gets the bundle that was reviewed.
name: __NAME__

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

env:
  AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
  AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
  HF_TOKEN: ${{ secrets.HF_TOKEN }} # only for a gated or private model on the Hugging Face hub
  MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
  MLFLOW_TRACKING_TOKEN: ${{ secrets.MLFLOW_TRACKING_TOKEN }}

defaults:
  run:
    shell: bash
    working-directory: __FOLDER__

jobs:
  convert:
    # A fork's pull request gets no secrets, so it would only fail. This line is no protection for self-hosted
    # runners, since the fork can delete it: keep the repository private, or require approval for all outsiders' runs.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: ubuntu-latest
    outputs:
      targets: ${{ steps.list.outputs.targets }}
    steps:
      - uses: actions/checkout@v6
      - uses: astral-sh/setup-uv@v7
        with: {python-version: "3.12", activate-environment: true}
      - name: Install
        run: uv pip install -r litepick-requirements.txt
      - name: Convert
        run: litepick ci convert
      - name: List the targets
        id: list
        run: echo "targets=$(litepick ci targets)" >> "$GITHUB_OUTPUT"

  measure:
    needs: convert
    if: needs.convert.outputs.targets != '[]'
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(needs.convert.outputs.targets) }}
    # Label each self-hosted runner with the name of the target whose device is attached to it.
    runs-on: ${{ matrix.target == 'host' && 'ubuntu-latest' || matrix.target }}
    steps:
      - uses: actions/checkout@v6
      - uses: astral-sh/setup-uv@v7
        with: {python-version: "3.12", activate-environment: true}
      - name: Install
        run: uv pip install -r litepick-requirements.txt
      - name: Measure
        env:
          TARGET: ${{ matrix.target }}
        run: litepick ci measure "$TARGET"

  decide:
    needs: [convert, measure]
    if: ${{ !cancelled() && needs.convert.result == 'success' && needs.measure.result != 'failure' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: astral-sh/setup-uv@v7
        with: {python-version: "3.12", activate-environment: true}
      - name: Install
        run: uv pip install -r litepick-requirements.txt
      - name: Decide
        run: litepick ci decide
      - name: Write the summary
        if: ${{ !cancelled() }}
        run: if [ -f build/review/summary.md ]; then cat build/review/summary.md >> "$GITHUB_STEP_SUMMARY"; fi
      - name: Upload the bundle
        uses: actions/upload-artifact@v6
        with: {name: dist, path: __DIST__}
      - name: Upload the evidence for a refusal
        if: ${{ failure() }}
        uses: actions/upload-artifact@v6
        with: {name: report, path: __REPORT__, if-no-files-found: ignore}
      - name: Gate on the baseline
        run: if [ -f baseline.json ]; then litepick diff --markdown | tee -a "$GITHUB_STEP_SUMMARY"; fi
