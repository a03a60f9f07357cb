import { basename } from "node:path";
import { Readable, Writable } from "node:stream";
import type { ReadableStream as NodeReadableStream } from "node:stream/web";
import { logCaught, logging } from "../../../debug.ts";
import { asFailure, FsError } from "../../../errors.ts";
import { lastWords } from "../../../host/dial.ts";
import { destroyers } from "../../../host/remote-home.ts";
import { visit } from "../../remote/loader.ts";
import type { MachineDriver, MachineSpec, Shell, Transport } from "../../remote/types.ts";
import type { Machine } from "../../sandbox/types.ts";

export const driver: MachineDriver = {
  async reach(spec) {
    const machine = await connect(spec);
    destroyers.set(basename(spec.home), () => destroy(spec, machine));
    return transportOf(machine);
  },
};

async function connect({ id, options }: MachineSpec): Promise<Machine> {
  const machine = await attempt("connect", async () => options.connect?.({ id }));
  if (typeof machine?.spawn === "function") return machine;
  throw new FsError("ENOTSUP", "the `connect` of the provider remote must give a machine, which has `spawn`");
}

function transportOf(machine: Machine): Transport {
  return {
    text: machine.text === true,
    shell: () => attempt("spawn", async () => shellOf(await machine.spawn(["sh"]))),
    release: async () => void (await attempt("release", async () => machine.release?.())),
    cure: () =>
      "see that `spawn` runs its command line with a stdin that stays open, and sets `text` if its streams need that",
  };
}

async function destroy(spec: MachineSpec, last: Machine): Promise<void> {
  if (spec.options.folder === undefined && last.destroy) return last.destroy();
  // The last one may have been released.
  const machine = await connect(spec);
  await visit(transportOf(machine), spec, "destroy");
  await machine.destroy?.();
}

function shellOf({ stdin, stdout, stderr }: Awaited<ReturnType<Machine["spawn"]>>): Shell {
  const readable = (stream: ReadableStream<Uint8Array>): Readable => Readable.fromWeb(stream as NodeReadableStream);
  const writer = stdin.getWriter();
  const input = new Writable({
    write: (bytes: Buffer, _, done) => void writer.write(bytes).then(() => done(), logging(done)),
    // An abort might leave the process running, where the end of its input ends it.
    destroy(error, done) {
      writer.close().catch(logCaught);
      done(error);
    },
  });
  const errors = stderr && readable(stderr);
  return {
    stdin: input,
    stdout: readable(stdout),
    complaint: errors ? lastWords(errors) : async () => "",
    close: () => errors?.destroy(),
  };
}

async function attempt<T>(name: string, call: () => Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (cause) {
    throw new FsError("ENOTSUP", `the \`${name}\` of the provider remote failed: ${asFailure(cause).reason}`, {
      cause,
    });
  }
}
