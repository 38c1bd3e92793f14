name: jobhook
description: Runs a command or a whole workflow job, with every container that it starts, under one budget, and reports what it used.
branding: {icon: box, color: blue}

inputs:
  package:
    description: The path or URL of jobhook's .deb. Leave it out if jobhook is installed.
    default: ""
  engine:
    description: docker, which needs sudo; podman, which runs rootless; or none.
    default: docker
  run:
    description: The script, for bash. With none, the job stays open for the later steps whose shell is `jobhook-step {0}`.
    default: ""
  job:
    description: The job's name.
    default: ${{ github.job }}-${{ github.run_id }}-${{ github.run_attempt }}
  memory:
    description: The job's memory limit, such as 4G or 90%.
    default: ""
  time:
    description: The job's time limit, such as 30m.
    default: ""
  baseline:
    description: A saved `jobhook report --json`. If the file is there, the job fails when its peak memory has grown since.
    default: ""
  options:
    description: Further options for `jobhook run`, such as `--remove --cpus 2`.
    default: ""

outputs:
  job:
    description: The job's name. It has a number added if another job of that name was open on the runner.
  run:
    description: The id of its run, for `jobhook report --run`.

runs:
  using: node24
  main: packaging/github-action.js
  post: packaging/github-action.js
