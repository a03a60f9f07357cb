// Stands in for `e2b`. Output is text, a command gets 60 s and a sandbox 5 minutes, and metadata is not unique.

import { HostedProcess, HostedSandbox, sandboxes } from "./recipes-service.ts";

const LIFE_MS = 300_000;
const settings = new WeakMap<HostedSandbox, { metadata: object; onTimeout: string }>();

export class Sandbox {
  readonly sandboxId: string;
  readonly #hosted: HostedSandbox;

  constructor(hosted: HostedSandbox) {
    this.sandboxId = hosted.name;
    this.#hosted = hosted;
  }

  static list({ query, order = "desc" }) {
    const matches = (each) => Object.entries(query.metadata).every(([k, v]) => settings.get(each)?.metadata[k] === v);
    const found = sandboxes.filter(matches).map(({ name }) => ({ sandboxId: name }));
    return { nextItems: async () => (order === "asc" ? found : found.reverse()) };
  }

  static async create({ metadata = {}, timeoutMs = LIFE_MS, lifecycle = { onTimeout: "kill" } }) {
    const hosted = new HostedSandbox(crypto.randomUUID());
    settings.set(hosted, { metadata, ...lifecycle });
    return Sandbox.connect(hosted.name, { timeoutMs });
  }

  static async connect(id: string, { timeoutMs = LIFE_MS } = {}) {
    const hosted = HostedSandbox.named(id);
    if (!hosted) throw new Error("no such sandbox");
    await hosted.wake();
    const sandbox = new Sandbox(hosted);
    await sandbox.setTimeout(timeoutMs);
    return sandbox;
  }

  static async kill(id: string) {
    await HostedSandbox.named(id)?.remove();
  }

  kill = () => this.#hosted.remove();
  pause = async () => this.#hosted.pause();

  async setTimeout(ms: number) {
    this.#hosted.expectRunning();
    this.#hosted.expireIn(ms, settings.get(this.#hosted)?.onTimeout === "pause" ? this.pause : this.kill);
  }

  commands = {
    run: async (script: string, { background, stdin, timeoutMs = 60_000, onStdout, onStderr } = {}) => {
      if (!background) {
        if (this.#hosted.run(script).exitCode !== 0) throw new Error("the command failed");
        return { exitCode: 0 };
      }
      const process = new HostedProcess(this.#hosted, ["bash", "-c", script], { stdin, timeoutMs });
      const ended = (async () => {
        for await (const { stream, data } of process.text()) await (stream === "stdout" ? onStdout : onStderr)?.(data);
        if (process.child.exitCode !== 0) throw new Error(`exit status ${process.child.exitCode}`);
      })();
      return {
        wait: () => ended,
        sendStdin: (data) => process.write(data),
        closeStdin: () => process.closeStdin(),
        kill: () => process.kill(),
      };
    },
  };
}
