# One job for each profile. The repository's variable CUEBOX_URL names a release archive for linux/amd64.
name: e2e
on: [push, pull_request]

permissions:
  contents: read

env:
  CUEBOX_URL: ${{ vars.CUEBOX_URL }}

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
      - name: Install cuebox
        shell: bash
        run: |
          mkdir -p "$RUNNER_TEMP/cuebox"
          curl -fsSL "$CUEBOX_URL" | tar -xz --strip-components=1 -C "$RUNNER_TEMP/cuebox"
          echo "$RUNNER_TEMP/cuebox" >>"$GITHUB_PATH"
      - id: plan
        shell: bash
        run: cuebox plan --all --json | jq -r '"matrix=\(.matrix)"' >>"$GITHUB_OUTPUT"

  e2e:
    needs: plan
    # The runner's Docker is taken. A `container:` may be added: it gets that Docker's socket, and cuebox carries files and ports.
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v4
      - name: Install cuebox
        shell: bash
        run: |
          mkdir -p "$RUNNER_TEMP/cuebox"
          curl -fsSL "$CUEBOX_URL" | tar -xz --strip-components=1 -C "$RUNNER_TEMP/cuebox"
          echo "$RUNNER_TEMP/cuebox" >>"$GITHUB_PATH"
      # Seeded data and built images. A cache is never overwritten, so each run saves a new one.
      - uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/cuebox-cache
          key: cuebox-${{ strategy.job-index }}-${{ github.run_id }}
          restore-keys: cuebox-${{ strategy.job-index }}-
      - env:
          DIR: ${{ matrix.dir }}
          PROFILE: ${{ matrix.profile }}
        run: cuebox run "$DIR" --profile "$PROFILE" --cache-dir "$RUNNER_TEMP/cuebox-cache" --report "$RUNNER_TEMP/report"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report-${{ strategy.job-index }}-${{ matrix.profile }}
          path: ${{ runner.temp }}/report
