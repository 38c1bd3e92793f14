# For .gitlab-ci.yml, on a runner with the shell executor and with podman and jobhook on its PATH.
integration:
  before_script:
    - jobhook install podman
  script:
    # Every container that make starts shares the budget, and none outlives the job, even if it is cancelled.
    - jobhook run --job "ci-$CI_JOB_ID" --job-memory 4G --job-time 30m --check -- make integration
  after_script:
    - jobhook report "ci-$CI_JOB_ID" --html > jobhook.html
  artifacts:
    when: always
    paths:
      - jobhook.html
