// A suite that knows nothing of jobhook. Each of its two containers holds as many MiB as the argument says.
const { execFileSync } = require("child_process");
const { GenericContainer } = require("testcontainers");

async function main() {
  for (const name of ["db", "cache"]) {
    const container = await new GenericContainer(process.env.IMAGE)
      .withName(name)
      .withCommand(["sh", "-c", `hog ${process.argv[2]} 600 /tmp/ready; touch /tmp/ready; exec sleep 600`])
      .withCopyContentToContainer([{ content: name, target: "/tmp/name" }])
      .start();
    const { output } = await container.exec(["sh", "-c", "until [ -e /tmp/ready ]; do sleep 0.1; done; cat /tmp/name"]);
    console.log(output);
    if (name === "cache") await container.stop();
  }
  const reaper = execFileSync("docker", ["ps", "-q", "--filter=name=testcontainers-ryuk"], { encoding: "utf8" });
  execFileSync("docker", ["logs", reaper.trim()], { stdio: "inherit" });
}

main();
