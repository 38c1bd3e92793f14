// Only a JavaScript action can have a last step. The script beside this one does the work of both.
"use strict";

const childProcess = require("child_process");
const os = require("os");
const path = require("path");

const script = childProcess.spawn("bash", [path.join(__dirname, "github-action"), String(process.ppid)], {
  stdio: "inherit",
});
process.on("SIGINT", () => script.kill("SIGTERM"));
process.on("SIGTERM", () => script.kill("SIGTERM"));
script.on("exit", (status, signal) => process.exit(signal ? 128 + os.constants.signals[signal] : Number(status)));
