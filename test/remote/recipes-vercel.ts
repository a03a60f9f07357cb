// Stands in for `@vercel/sandbox`. Logs are text, a session gets 5 minutes, and a stop keeps only the disk.

import { HostedProcess, HostedSandbox } from "./recipes-service.ts";

export class APIError extends Error {
  readonly response: { status: number };

  constructor(status: number) {
    super(`status ${status}`);
    this.response = { status };
  }
}

export class Sandbox {
  readonly #hosted: HostedSandbox;
  readonly #timeout: number;

  constructor(hosted: HostedSandbox, timeout: number) {
    this.#hosted = hosted;
    this.#timeout = timeout;
  }

  /** As in the SDK, these are two requests. */
  static async getOrCreate({ name, resume = false, timeout = 300_000 }) {
    const found = await HostedSandbox.named(name);
    if (!found && HostedSandbox.named(name)) throw new APIError(409);
    const sandbox = new Sandbox(found ?? new HostedSandbox(name), timeout);
    if (resume || !found) await sandbox.#resume();
    return sandbox;
  }

  async #resume() {
    if (this.#hosted.state === "running") return;
    await this.#hosted.wake();
    this.#hosted.expireIn(this.#timeout, this.stop);
  }

  get expiresAt() {
    return new Date(this.#hosted.expiresAt);
  }

  currentSession = () => ({
    extendTimeout: async (ms: number) => {
      this.#hosted.expectRunning();
      this.#hosted.expireIn(this.#hosted.expiresAt + ms - Date.now(), this.stop);
    },
  });

  stop = () => this.#hosted.stop();

  async delete() {
    if (this.#hosted.state === "gone") throw new APIError(404);
    await this.#hosted.remove();
  }

  async runCommand({ cmd, args = [], detached, stdin, timeoutMs }) {
    await this.#resume();
    if (!detached) return this.#hosted.run(args[1]);
    const process = new HostedProcess(this.#hosted, [cmd, ...args], { stdin, timeoutMs });
    return {
      logs: () => Object.assign(process.text(), { close: () => process.drop() }),
      writeStdin: (data) => process.write(data),
      closeStdin: () => process.closeStdin(),
      kill: () => process.kill(),
    };
  }
}
