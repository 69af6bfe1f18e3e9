name: perfsect
description: Finds the commit, function and pass behind a slowdown, and reports it on the pull request.

inputs:
  command:
    description: bisect for one benchmark, or triage for a suite.
    default: bisect
  arguments:
    description: More options for that command, one on each line. The rest come from perfsect.toml.
    default: ""
  good:
    description: The revision to compare with. By default the base of a pull request, or where a push began.
    default: ${{ github.event_name == 'push' && github.event.before || '' }}
  bad:
    description: The revision to judge.
    default: HEAD
  comment:
    description: Whether to comment on a pull request that is slower. That needs `pull-requests` to be `write`.
    default: "true"
  token:
    description: For the comment.
    default: ${{ github.token }}

outputs:
  verdict:
    description: found, no-change, improved, inconclusive or failed.
    value: ${{ steps.bisect.outputs.verdict }}
  folder:
    description: Holds report.html, result.json, result.md, junit.xml and the evidence.
    value: ${{ steps.bisect.outputs.folder }}

runs:
  using: composite
  steps:
    - id: bisect
      shell: bash
      # Through variables, so that no input is ever read as a command.
      env:
        PERFSECT_COMMAND: ${{ inputs.command }}
        PERFSECT_ARGUMENTS: ${{ inputs.arguments }}
        PERFSECT_GOOD: ${{ inputs.good }}
        PERFSECT_BAD: ${{ inputs.bad }}
      run: '"$GITHUB_ACTION_PATH/deploy/github/bisect"'
    # A step of its own, so that the program's build never runs beside the token.
    - if: ${{ !cancelled() && inputs.comment == 'true' && github.event.pull_request && steps.bisect.outputs.slower == 'true' }}
      shell: bash
      continue-on-error: true
      env:
        GH_TOKEN: ${{ inputs.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        FOLDER: ${{ steps.bisect.outputs.folder }}
      run: gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file "$FOLDER/result.md"
