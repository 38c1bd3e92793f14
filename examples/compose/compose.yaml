# Two services under one budget. In this folder:
#     jobhook run --sudo --job compose --memory 300M --check --remove -- \
#         docker compose up --exit-code-from test
#     jobhook report compose
services:
  db:
    image: ${IMAGE:-busybox}
    network_mode: none
    command: [sh, -c, "trap 'exit 0' TERM; sleep 600 & wait"]
    labels:
      io.jobhook.step: db
      io.jobhook.step.memory: 100M
  test:
    image: ${IMAGE:-busybox}
    network_mode: none
    depends_on: [db]
    command: [dd, if=/dev/zero, of=/dev/null, bs=50M, count=1]
