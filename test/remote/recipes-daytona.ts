// Stands in for `@daytonaio/sdk`. A session is text both ways, echoes its input and ends that with a newline. Deleting it
// kills its descendants. A sandbox stops after 15 minutes without activity, which a running process is not.

import { HostedProcess, HostedSandbox } from "./recipes-service.ts";

export class DaytonaNotFoundError extends Error {}
export class DaytonaConflictError extends Error {}

const idleMinutes = new WeakMap<HostedSandbox, number>();

export class Daytona {
  async get(name: string) {
    const hosted = HostedSandbox.named(name);
    if (!hosted) throw new DaytonaNotFoundError();
    return sandboxOf(hosted);
  }

  async create({ name, autoStopInterval = 15 }) {
    if (HostedSandbox.named(name)) throw new DaytonaConflictError();
    const hosted = new HostedSandbox(name);
    idleMinutes.set(hosted, autoStopInterval);
    const sandbox = sandboxOf(hosted);
    await sandbox.start();
    return sandbox;
  }
}

function sandboxOf(hosted: HostedSandbox) {
  const sessions = new Map<string, { process?: HostedProcess; echoes?: boolean; isOpen?: boolean }>();
  async function refreshActivity() {
    hosted.expectRunning();
    const minutes = idleMinutes.get(hosted);
    if (minutes) hosted.expireIn(minutes * 60_000, () => hosted.stop());
  }
  function sessionOf(id: string) {
    const session = sessions.get(id);
    if (!session) throw new DaytonaNotFoundError();
    return session;
  }
  return {
    state: hosted.state === "running" ? "started" : "stopped",
    refreshActivity,
    start: () => hosted.wake().then(refreshActivity),
    waitUntilStarted: async () => hosted.expectRunning(),
    stop: () => hosted.stop(),
    async delete() {
      if (hosted.state === "gone") throw new DaytonaNotFoundError();
      await hosted.remove();
    },
    process: {
      executeCommand: async (script: string) => hosted.run(script),
      createSession: async (id: string) => void sessions.set(id, {}),
      async executeSessionCommand(id: string, { command, runAsync, suppressInputEcho }) {
        const session = sessionOf(id);
        const process = new HostedProcess(hosted, ["bash", "-c", command], { stdin: runAsync });
        Object.assign(session, { process, echoes: !suppressInputEcho });
        // The command's stdin is made a moment after the answer, and before any output.
        process.child.once("output", () => Object.assign(session, { isOpen: true }));
        return { cmdId: "only" };
      },
      async getSessionCommandLogs(id: string, _: string, onStdout, onStderr) {
        for await (const { stream, data } of sessionOf(id).process.text()) {
          (stream === "stdout" ? onStdout : onStderr)(data);
        }
      },
      async sendSessionCommandInput(id: string, _: string, data: string) {
        const { process, echoes, isOpen } = sessionOf(id);
        if (!isOpen) throw new Error("failed to open input pipe");
        const lines = Buffer.from(data.endsWith("\n") ? data : `${data}\n`);
        await process.write(lines);
        if (echoes) process.child.emit("output", "stdout", lines);
      },
      async deleteSession(id: string) {
        const { process } = sessionOf(id);
        sessions.delete(id);
        await process?.kill({ withDescendants: true });
        await process?.closeStdin();
      },
    },
  };
}
