name: envdoctor
description: Run matrices, keep their history on a branch, and publish the report to GitHub Pages.

inputs:
  matrices:
    description: Matrix files or globs, parted by white space.
    default: matrices/*.yaml
  options:
    description: Options for `envdoctor matrix run`, parted by white space.
    default: --strict --diagnose --keep 365
  branch:
    description: The branch that keeps the site between runs.
    default: envdoctor-site
  publish:
    description: Whether to deploy the site to GitHub Pages, in place of whatever is there.
    default: "true"

outputs:
  site:
    description: The folder that holds the site.
    value: ${{ runner.temp }}/envdoctor-site

runs:
  using: composite
  steps:
    - run: pipx install "$GITHUB_ACTION_PATH"
      shell: bash
    - run: '"$GITHUB_ACTION_PATH/scripts/nightly-site" restore "$RUNNER_TEMP/envdoctor-site" "$BRANCH"'
      shell: bash
      env:
        BRANCH: ${{ inputs.branch }}
    # Where Pages is not turned on, the run is still kept.
    - id: pages
      if: ${{ inputs.publish == 'true' }}
      continue-on-error: true
      uses: actions/configure-pages@v6
    - id: matrices
      continue-on-error: true
      run: |
        # shellcheck disable=SC2086
        envdoctor matrix run $MATRICES $OPTIONS --out "$RUNNER_TEMP/envdoctor-site" \
          --markdown "$GITHUB_STEP_SUMMARY" ${SITE_URL:+--site-url "$SITE_URL"}
      shell: bash
      env:
        MATRICES: ${{ inputs.matrices }}
        OPTIONS: ${{ inputs.options }}
        SITE_URL: ${{ steps.pages.outputs.base_url }}
    - run: '"$GITHUB_ACTION_PATH/scripts/nightly-site" save "$RUNNER_TEMP/envdoctor-site" "$BRANCH"'
      shell: bash
      env:
        BRANCH: ${{ inputs.branch }}
    - if: ${{ inputs.publish == 'true' }}
      uses: actions/upload-pages-artifact@v5
      with:
        path: ${{ runner.temp }}/envdoctor-site
    - if: ${{ inputs.publish == 'true' }}
      uses: actions/deploy-pages@v5
    - if: ${{ steps.matrices.outcome == 'failure' }}
      run: |
        echo "::error::Something was unexpected, or was not measured. See this job's summary."
        exit 1
      shell: bash
