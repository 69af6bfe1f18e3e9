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
    # The first push of a branch begins at zeros. An inconclusive result is only a warning.
    - |
      good=${CI_MERGE_REQUEST_DIFF_BASE_SHA:-$CI_COMMIT_BEFORE_SHA}
      case $good in *[!0]*) ;; *) good=HEAD^ ;; esac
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
