# Runs matrices/*.yaml every night and publishes the site. docs/nightly.md says how to turn it on.
name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions: {}

# A night builds on the one before it.
concurrency: nightly

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
      - run: pipx install .
      # Its lists of versions serve when an index is down, and the shards need its history to diagnose a regression.
      - run: scripts/nightly-site restore plan/site
      - name: Discover versions once, for all shards
        run: |
          for file in matrices/*.yaml; do
            envdoctor matrix expand "$file" --out plan/site --json >"plan/$(basename "$file" .yaml).json" || failed=1
          done
          exit "${failed-0}"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with: {name: plan, path: plan, retention-days: 3, overwrite: true}

  # Only this job runs repros and the packages under test, and it holds no credentials.
  shard:
    needs: plan
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 200
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - run: pipx install .
      - uses: actions/download-artifact@v8
        with: {name: plan, path: plan}
      - name: Run this shard of each matrix
        # Less than the job's, so that the finished cells are still uploaded.
        timeout-minutes: 180
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        run: |
          mkdir -p parts plan/site
          mv plan/site "parts/$SHARD"
          for file in matrices/*.yaml; do
            envdoctor matrix run "$file" --strict --diagnose --keep 1 \
              --discovered plan --shard "$SHARD/$SHARDS" --out "parts/$SHARD" || failed=1
          done
          exit "${failed-0}"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: parts
          retention-days: 3
          overwrite: true

  publish:
    needs: [plan, shard]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: write # the branch that keeps the history
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
      - run: pipx install .
      - run: scripts/nightly-site restore site
      - uses: actions/download-artifact@v8
        with: {name: plan, path: plan}
      - uses: actions/download-artifact@v8
        with: {pattern: shard-*, path: parts, merge-multiple: true}
      # Where Pages is not turned on, the night is still kept.
      - id: pages
        continue-on-error: true
        uses: actions/configure-pages@v6
      - id: merge
        name: Merge the shards into the site
        continue-on-error: true
        env:
          SITE_URL: ${{ steps.pages.outputs.base_url }}
        run: >-
          envdoctor report merge parts/* --plan plan --out site --strict --keep 365
          --markdown "$GITHUB_STEP_SUMMARY" ${SITE_URL:+--site-url "$SITE_URL"}
      - run: scripts/nightly-site save site
      - run: scripts/check-pages "$SITE_URL"
        env:
          SITE_URL: ${{ steps.pages.outputs.base_url }}
      - uses: actions/upload-pages-artifact@v5
        with: {path: site}
      - id: deploy
        uses: actions/deploy-pages@v5
      - name: Fail, now that the night is published
        if: ${{ steps.merge.outcome == 'failure' || needs.plan.result == 'failure' }}
        run: |
          echo "::error::Something was unexpected, or was not measured. See this job's summary and the merge step."
          exit 1
