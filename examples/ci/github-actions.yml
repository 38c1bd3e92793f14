# Save as .github/workflows/integration.yml. The runner needs podman and jobhook on its PATH.
name: integration
on: [push, pull_request]

jobs:
  integration:
    runs-on: self-hosted
    env:
      JOB: ci-${{ github.run_id }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v4
      - run: jobhook install podman
      # Every container that make starts shares the budget, and none outlives the step, even if it is cancelled.
      - run: jobhook run --job "$JOB" --job-memory 4G --job-time 30m --check -- make integration
      - if: always()
        run: jobhook report "$JOB" --html > jobhook.html
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: jobhook-report
          path: jobhook.html
