# Include this in .gitlab-ci.yml. The options come from perfsect.toml, and PERFSECT_IMAGE names an
# image with perfsect and the compilers, such as the worker of deploy/Dockerfile.
perfsect:
  stage: test
  image:
    name: $PERFSECT_IMAGE
    entrypoint: [""]
  variables:
    # A bisection needs the history.
    GIT_DEPTH: "0"
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    # A first or a forced push begins at a hash that the clone lacks. An inconclusive result is only
    # a warning.
    - |
      good=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-${CI_MERGE_REQUEST_DIFF_BASE_SHA:-$CI_COMMIT_BEFORE_SHA}}
      git cat-file -e "$good" 2>/dev/null || good=HEAD^
      status=0
      perfsect bisect --repo . --good "$good" --bad HEAD --gate --out perfsect-report || status=$?
      if [ $status = 125 ] && [ ! -e perfsect-report/result.json ]; then status=2; fi
      exit $status
  allow_failure:
    exit_codes: 125
  artifacts:
    when: always
    expose_as: perfsect
    paths:
      - perfsect-report/
    reports:
      junit: perfsect-report/junit.xml
