import { spawn } from "node:child_process";
import { closeSync } from "node:fs";
import { logCaught, logging } from "../../debug.ts";
import { type FifoReader, readFifo, writeFifo } from "../../host/fifo.ts";
import { systemTool } from "../../host/find-program.ts";
import { systemRuntime } from "../../runtime.ts";
import { type EndMark, MarkedOutput } from "./marked-output.ts";

export type Stream = "stdout" | "stderr";

/** The host's descriptors for one command. The two spares are blocking ends of stdout and stderr. */
export type Pipes = [stdin: number, stdout: number, stderr: number, spareOut: number, spareErr: number];

export interface Exchange {
  tag: string;
  request: Uint8Array;
  stdin?: Uint8Array | AsyncIterable<Uint8Array>;
  onStart?(): void;
  /** A promise makes the command wait. */
  onOutput(stream: Stream, bytes: Uint8Array): void | Promise<void>;
}

/** Without `end`, the script around the command was killed, or never ran; `preamble` may say why. */
export interface Outcome {
  started: boolean;
  end: EndMark | undefined;
  preamble: string;
}

/** How long the server itself reads what a command's children write after its end. */
const HAND_OVER_MS = 50;

/** Sends a command its request and input, and passes on its output up to its end. It closes the descriptors. */
export async function exchange([stdin, stdout, stderr, spareOut, spareErr]: Pipes, job: Exchange): Promise<Outcome> {
  const input = writeFifo(stdin);
  const feed = async (): Promise<void> => {
    if (!(await input.write(job.request))) return;
    for await (const bytes of job.stdin instanceof Uint8Array ? [job.stdin] : (job.stdin ?? [])) {
      if (!(await input.write(bytes))) return;
    }
  };
  const failures: unknown[] = [];
  feed()
    .catch(logging((error) => failures.push(error)))
    .finally(input.close);

  const follow = async (stream: Stream, fd: number, spare: number): Promise<MarkedOutput> => {
    const reader = readFifo(fd);
    const marked = new MarkedOutput(job.tag);
    for (let open = true; open && !marked.end; ) {
      const bytes = await reader.read();
      open = bytes !== undefined;
      const { started } = marked;
      const parts = marked.take(bytes);
      if (stream === "stdout" && marked.started && !started) job.onStart?.();
      try {
        for (const part of parts) await job.onOutput(stream, part);
      } catch (error) {
        logCaught(error);
        if (failures.length === 0) failures.push(error);
      }
    }
    void discardRest(reader, spare);
    return marked;
  };
  const [out, err] = await Promise.all([follow("stdout", stdout, spareOut), follow("stderr", stderr, spareErr)]);
  input.close();
  if (failures.length > 0) throw failures[0];
  return { started: out.started, end: out.end ?? err.end, preamble: (err.preamble + out.preamble).trim() };
}

/** A child that was left running would die of SIGPIPE if nobody read, so a `cat` does, at no cost to the server. */
async function discardRest(reader: FifoReader, spare: number): Promise<void> {
  const cancel = systemRuntime.after(HAND_OVER_MS, () => {
    spawn(systemTool("cat"), [], { stdio: [spare, "ignore", "ignore"], env: {}, cwd: "/", detached: true })
      .on("error", logCaught)
      .unref();
    reader.close();
  });
  while (await reader.read());
  cancel();
  reader.close();
  closeSync(spare);
}
