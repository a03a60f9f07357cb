import { Jobs } from "../../src/supervisor/processes/jobs.ts";

// Starts a job, pauses it, and dies.
const jobs = new Jobs(JSON.parse(process.argv[2] as string));
const ready = Promise.withResolvers<void>();
const args = { id: "job", command: "env -i setsid sleep 300 & echo; wait", cwd: "/", env: {}, rlimits: {} };
await jobs.add("job", false).start(args, { onOutput: () => ready.resolve(), onExit() {} });
await ready.promise;
await jobs.whilePaused(async () => {
  await new Promise((resolve) => process.stdout.write(`${jobs.pids().join(" ")}\n`, resolve));
  process.kill(process.pid, "SIGKILL");
});
