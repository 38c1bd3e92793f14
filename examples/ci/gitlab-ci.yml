# For .gitlab-ci.yml, on a runner with the shell executor and with podman and jobhook on its PATH.
# For Docker, have root run `jobhook install docker` once, and give --sudo in place of --engine-socket podman.
integration:
  before_script:
    - jobhook install podman
  script:
    # Every container that make starts shares the budget, whether by podman, compose or Testcontainers.
    # None outlives the job, even if it is cancelled.
    - jobhook run --engine-socket podman --remove --job "ci-$CI_JOB_ID" --memory 4G --time 30m --check -- make integration
  after_script:
    - jobhook report "ci-$CI_JOB_ID" --html > jobhook.html
    - jobhook report "ci-$CI_JOB_ID" --junit > jobhook.xml
  artifacts:
    when: always
    paths:
      - jobhook.html
    reports:
      junit: jobhook.xml
