// Stands in for `microsandbox`. Streams carry bytes, the user is root, and nothing has a timeout.

import { HostedProcess, HostedSandbox } from "./recipes-service.ts";

export class SandboxNotFoundError extends Error {}

export const Sandbox = {
  builder(name: string) {
    let isDetached = false;
    const builder = {
      image: () => builder,
      memory: () => builder,
      detached(enabled: boolean) {
        isDetached = enabled;
        return builder;
      },
      async connectOrCreate() {
        if (!isDetached) throw new Error("it would end with this process");
        const hosted = HostedSandbox.named(name) ?? new HostedSandbox(name, 0);
        await hosted.wake();
        return { execStreamWith: async (program, configure) => execStream(hosted, program, configure) };
      },
    };
    return builder;
  },

  async get(name: string) {
    const hosted = HostedSandbox.named(name);
    if (!hosted) throw new SandboxNotFoundError();
    return { stop: () => hosted.stop(), destroy: () => hosted.remove() };
  },
};

function execStream(hosted: HostedSandbox, program: string, configure) {
  const { words, stdin } = configure({
    words: [],
    args(words: string[]) {
      return { ...this, words };
    },
    stdinPipe() {
      return { ...this, stdin: true };
    },
  });
  const process = new HostedProcess(hosted, [program, ...words], { stdin });
  return {
    takeStdin: async () => (stdin ? { write: (data) => process.write(data), close: () => process.closeStdin() } : null),
    kill: () => process.kill(),
    async *[Symbol.asyncIterator]() {
      yield { kind: "started", pid: process.child.pid };
      for await (const [kind, data] of process.output) yield { kind, data };
      yield { kind: "exited", code: process.child.exitCode };
    },
  };
}
