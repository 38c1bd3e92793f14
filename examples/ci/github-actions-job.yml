# One budget for all the steps of a workflow job. See github-actions.yml for where this file and jobhook go.
name: services
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        suite: [api, browser]
    defaults:
      run:
        shell: jobhook-step {0}
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      # With no `run`, it opens a job, and ends it after the last step.
      - uses: ./jobhook
        with:
          package: jobhook.deb
          memory: 90%
          options: --remove
      - id: services
        run: docker compose --project-name ${{ matrix.suite }} up --detach
      - id: tests
        run: make ${{ matrix.suite }}
