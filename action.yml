name: envdoctor
description: Run matrices and publish their report to GitHub Pages, or find which update of a lock file broke the tests.

inputs:
  mode:
    description: nightly runs matrices. pull-request diagnoses a failed test step, and uses only command and base.
    default: nightly
  command:
    description: The command that failed, as a line for the shell.
    default: ""
  base:
    description: The commit whose lock file works.
    default: ${{ github.event.pull_request.base.sha }}
  matrices:
    description: Matrix files or globs, parted by white space. By default, those of matrix.yaml and matrices/*.yaml that exist.
    default: ""
  options:
    description: Options for `envdoctor matrix run`, parted by white space.
    default: --strict --diagnose --keep 365
  branch:
    description: The branch that keeps the site between runs.
    default: envdoctor-site
  publish:
    description: true deploys to GitHub Pages unless another site is there, replace deploys in any case, false never.
    default: "true"

outputs:
  site:
    description: The folder that holds the site.
    value: ${{ runner.temp }}/envdoctor-site

runs:
  using: composite
  steps:
    - run: |
        case $MODE in nightly | pull-request) ;; *) echo "::error::The input mode is nightly or pull-request."; exit 1 ;; esac
        pipx install "$GITHUB_ACTION_PATH"
      shell: bash
      env:
        MODE: ${{ inputs.mode }}
    - if: ${{ inputs.mode == 'pull-request' }}
      run: '"$GITHUB_ACTION_PATH/scripts/diagnose-pull-request" "$BASE" "$COMMAND"'
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        COMMAND: ${{ inputs.command }}
    - if: ${{ inputs.mode == 'nightly' }}
      run: '"$GITHUB_ACTION_PATH/scripts/nightly-site" restore "$RUNNER_TEMP/envdoctor-site" "$BRANCH"'
      shell: bash
      env:
        BRANCH: ${{ inputs.branch }}
    # Where Pages is not turned on, the run is still kept.
    - id: pages
      if: ${{ inputs.mode == 'nightly' && (inputs.publish == 'true' || inputs.publish == 'replace') }}
      continue-on-error: true
      uses: actions/configure-pages@v6
    - id: own
      if: ${{ inputs.mode == 'nightly' && (inputs.publish == 'true' || inputs.publish == 'replace') }}
      continue-on-error: true
      run: '[ "$PUBLISH" = replace ] || "$GITHUB_ACTION_PATH/scripts/check-pages" "$SITE_URL"'
      shell: bash
      env:
        PUBLISH: ${{ inputs.publish }}
        SITE_URL: ${{ steps.pages.outputs.base_url }}
    - id: matrices
      if: ${{ inputs.mode == 'nightly' }}
      continue-on-error: true
      run: |
        [ "$OWN" = success ] || SITE_URL=
        if [ -z "$MATRICES" ]; then
          if [ -f matrix.yaml ]; then MATRICES=matrix.yaml; fi
          if compgen -G 'matrices/*.yaml' >/dev/null; then MATRICES+=' matrices/*.yaml'; fi
        fi
        # shellcheck disable=SC2086
        envdoctor matrix run $MATRICES $OPTIONS --out "$RUNNER_TEMP/envdoctor-site" \
          --markdown "$GITHUB_STEP_SUMMARY" ${SITE_URL:+--site-url "$SITE_URL"}
      shell: bash
      env:
        MATRICES: ${{ inputs.matrices }}
        OPTIONS: ${{ inputs.options }}
        OWN: ${{ steps.own.outcome }}
        SITE_URL: ${{ steps.pages.outputs.base_url }}
    - if: ${{ inputs.mode == 'nightly' }}
      run: '"$GITHUB_ACTION_PATH/scripts/nightly-site" save "$RUNNER_TEMP/envdoctor-site" "$BRANCH"'
      shell: bash
      env:
        BRANCH: ${{ inputs.branch }}
    - if: ${{ steps.own.outcome == 'success' }}
      uses: actions/upload-pages-artifact@v5
      with:
        path: ${{ runner.temp }}/envdoctor-site
    - if: ${{ steps.own.outcome == 'success' }}
      uses: actions/deploy-pages@v5
    - if: ${{ steps.matrices.outcome == 'failure' }}
      run: |
        echo "::error::Something was unexpected, or was not measured. See this job's summary."
        exit 1
      shell: bash
    - if: ${{ steps.own.outcome == 'failure' }}
      run: |
        echo "::error::The site is kept on its branch, but was not published. Set the input publish to false or replace."
        exit 1
      shell: bash
