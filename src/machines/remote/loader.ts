// The server's side of src/supervisor/remote/loader.sh.

import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { machine } from "node:os";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import * as v from "valibot";
import { logCaught, quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { Dialed } from "../../host/dial.ts";
import { pipedStream } from "../../host/piped-stream.ts";
import type { Destruction } from "../../host/remote-home.ts";
import { KiB } from "../../limits.ts";
import { ROLE_VARIABLE } from "../../supervisor/protocol/launch.ts";
import { type Arrival, SAYS, VISIT_VARIABLE, type Visit } from "../../supervisor/protocol/remote.ts";
import { safeText } from "../../supervisor/protocol/wire-error.ts";
import { quote, runtimeExports } from "../sandbox/layout.ts";
import { lentRuntime, NO_RUNTIME, RUNTIME_CURE } from "../sandbox/runtime.ts";
import { PROGRAM, SCRIPTS, VERSION } from "../sandbox/supervisor-program.js";
import type { Shell, Target, Transport } from "./types.ts";

/** For each line of the machine's. An emulated one may need much of it to start a runtime. */
const LINE_MS = 180_000;
const PIECE_BYTES = 57 * KiB;

export const PREFIX = v.pipe(v.string(), v.regex(/^\d{9}$/));
const SHORT = v.pipe(v.string(), v.maxLength(4096));
const ARRIVAL = v.union([
  v.picklist(["absent", "leaving", "done"]),
  v.object({ ready: PREFIX }),
  v.object({ reason: SHORT, cure: v.optional(SHORT) }),
]);

type Terms = Pick<Transport, "text" | "lent" | "cgroups" | "isEphemeral">;

/** The shell ended, or fell silent, before the visit had said anything. */
export class Unreachable extends FsError {}

/** Brings the program to the machine if it lacks that, and makes one visit. If that is `ready`, it gives the stream. */
export async function visit(
  transport: Transport,
  target: Target,
  purpose: Visit["purpose"],
  prefix?: string,
): Promise<(Dialed & { prefix: string }) | "absent" | "leaving" | "done"> {
  const talk = new Talk(await transport.shell(), transport, target);
  try {
    let line = await talk.ask(script(transport, target, { purpose, prefix }));
    if (line.startsWith("wants ")) {
      await equip(talk, line.split(/\s+/), transport.text ?? false);
      line = await talk.ask(
        "start; fail 'its supervisor cannot be started' 'see that programs may run in its folder'\n",
      );
    }
    const arrival = talk.arrival(line);
    if (typeof arrival === "object") return { ...talk.stream(), prefix: arrival.ready };
    talk.close();
    return arrival;
  } catch (error) {
    talk.close();
    throw error;
  }
}

/** The folder in which a shared machine keeps its checkouts. It changes nothing there. */
export async function locate(transport: Transport, target: Target): Promise<string> {
  const talk = new Talk(await transport.shell(), transport, target);
  const line = await talk.ask(script(transport, target, undefined)).finally(() => talk.close());
  if (/^folder \/\P{C}*$/u.test(line)) return line.slice("folder ".length);
  throw talk.refusal("it gave no folder");
}

/** For a stored command line. It needs the program that an earlier visit has brought. */
export function destroyingVisit(target: Target): Omit<Destruction, "argv"> {
  return { input: script({}, target, { purpose: "destroy" }), success: `${SAYS}"done"` };
}

function script(
  { text = false, lent = "", cgroups, isEphemeral }: Terms,
  target: Target,
  order: Pick<Visit, "purpose" | "prefix"> | undefined,
): string {
  const { provider, options, name, folders, attached } = target;
  const folder = provider.folder(options);
  const isShared = folder !== undefined;
  const visit =
    order &&
    ({ ...order, name, isShared, text, version: VERSION, folders, attached, cgroups, isEphemeral } satisfies Visit);
  return [
    "{",
    `folder=${quote(folder === "-" ? "./-" : (folder ?? "-"))} version=${VERSION} lent=${quote(lent)} locate=${order ? "" : "yes"}`,
    `destroys=${isShared && order?.purpose === "destroy" ? name : ""}`,
    `export ${ROLE_VARIABLE}=visit ${VISIT_VARIABLE}=${quote(JSON.stringify(visit ?? null))}`,
    ...runtimeExports(),
    `${SCRIPTS.loader}}\n`,
  ].join("\n");
}

async function equip(talk: Talk, wants: string[], text: boolean): Promise<void> {
  const send = (path: string, bytes: Buffer): Promise<void> =>
    sendFile(talk, path, bytes, text, wants.includes("gzip"));
  if (wants.includes("runtime")) {
    const files = Object.entries(wants.slice(-2).join(" ") === `Linux ${machine()}` ? await lentRuntime() : {});
    if (files.length === 0) throw talk.refusal(NO_RUNTIME, RUNTIME_CURE);
    const folder = `"$base"/programs/${await hashOfFiles(files)}`;
    const use = `use_runtime ${folder} && say next || say lacking\n`;
    if ((await talk.ask(use)) === "lacking") {
      // The file that `use_runtime` looks for comes last.
      files.sort(([a], [b]) => Number(a === "s3cfs") - Number(b === "s3cfs"));
      for (const [name, path] of files) await send(`${folder}/${quote(name)}`, await readFile(path));
      await talk.expectNext(use);
    }
  }
  if (wants.includes("program")) await send("./s3cfs-1.cjs", Buffer.from(PROGRAM));
}

/** `path` is a word of the shell's. */
async function sendFile(talk: Talk, path: string, plain: Buffer, text: boolean, mayGzip: boolean): Promise<void> {
  const bytes = mayGzip ? await promisify(gzip)(plain, { level: 1 }) : plain;
  const pieces = Array.from({ length: Math.ceil(bytes.length / PIECE_BYTES) }, (_, n) => {
    const piece = bytes.subarray(n * PIECE_BYTES, (n + 1) * PIECE_BYTES);
    return text ? Buffer.from(piece.toString("base64").replace(/.{1,76}/g, "$&\n")) : piece;
  });
  const decoder = [text && "base64 -d", mayGzip && "gzip -d"].filter(Boolean).join(" | ") || "cat";
  await talk.expectNext(`take ${path} ${pieces.reduce((sum, { length }) => sum + length, 0)} ${quote(decoder)}\n`);
  for (const piece of pieces) await talk.write(piece);
  await talk.expectNext("");
  await talk.write("whole\n");
}

const hashes = new Map<string, Promise<string>>();

function hashOfFiles(files: [name: string, path: string][]): Promise<string> {
  const key = JSON.stringify(files);
  const compute = async (): Promise<string> => {
    const hash = createHash("sha256");
    for (const [name, path] of files) {
      hash.update(name);
      for await (const bytes of createReadStream(path)) hash.update(bytes);
    }
    return `runtime-${hash.digest("hex").slice(0, 32)}`;
  };
  hashes.set(key, hashes.get(key) ?? compute());
  return hashes.get(key) as Promise<string>;
}

/** Lines to and from a machine's shell. */
class Talk {
  readonly #shell: Shell;
  readonly #transport: Transport;
  readonly #type: string;
  readonly #lines: string[] = [];
  /** The end of what it has printed besides. */
  #noise = "";
  #rest = "";
  #isOver = false;
  #news = Promise.withResolvers<void>();

  constructor(shell: Shell, transport: Transport, { options }: Target) {
    this.#shell = shell;
    this.#transport = transport;
    this.#type = options.type;
    shell.stdin.on("error", logCaught);
    shell.stdout.on("error", logCaught).on("data", this.#take).on("end", this.#end).on("close", this.#end);
  }

  async write(bytes: string | Buffer): Promise<void> {
    let isTaken = false;
    this.#shell.stdin.write(bytes, () => {
      isTaken = true;
      this.#news.resolve();
    });
    await this.#until(() => isTaken || this.#lines.length > 0);
  }

  async ask(text: string): Promise<string> {
    if (text) await this.write(text);
    await this.#until(() => this.#lines.length > 0);
    return this.#lines.shift() as string;
  }

  async expectNext(text: string): Promise<void> {
    const line = await this.ask(text);
    if (line !== "next") throw this.refusal(`it said ${JSON.stringify(this.arrival(line))} out of turn`);
  }

  /** Throws for a refusal. */
  arrival(line: string): Exclude<Arrival, { reason: string }> {
    const arrival = quietly(() => v.parse(ARRIVAL, JSON.parse(line))) ?? { reason: "its answer makes no sense" };
    if (typeof arrival === "string" || "ready" in arrival) return arrival;
    throw this.refusal(safeText(arrival.reason), arrival.cure && safeText(arrival.cure));
  }

  refusal(reason: string, cure?: string): FsError {
    return new FsError("ENOTSUP", `the provider ${this.#type} cannot use its machine: ${reason}`, { cure });
  }

  stream(): Dialed {
    const { stdin, stdout, complaint, close } = this.#shell;
    stdout.off("data", this.#take);
    const stream = pipedStream(stdout, stdin, this.#transport.text ?? false);
    stream.once("close", () => close?.());
    stdout.once("close", () => stream.readableEnded || stdout.readableEnded || stream.destroy());
    if (this.#isOver) stream.destroy();
    return { stream, complaint };
  }

  close(): void {
    const { stdin, stdout, close } = this.#shell;
    stdin.destroy();
    stdout.destroy();
    close?.();
  }

  readonly #take = (bytes: Buffer): void => {
    const lines = (this.#rest + bytes.toString("latin1")).split("\n");
    this.#rest = (lines.pop() as string).slice(0, 16 * KiB);
    for (const line of lines.map((each) => Buffer.from(each, "latin1").toString().replace(/\r+$/, ""))) {
      if (!line.startsWith(SAYS)) this.#noise = `${this.#noise} ${line}`.slice(-KiB);
      else if (this.#lines.push(line.slice(SAYS.length)) > 8) this.#end();
    }
    if (this.#lines.length > 0) this.#news.resolve();
  };

  readonly #end = (): void => {
    this.#isOver = true;
    this.#lines.splice(8);
    this.#news.resolve();
  };

  async #until(holds: () => boolean): Promise<void> {
    const timer = setTimeout(this.#end, LINE_MS);
    while (!holds() && !this.#isOver) {
      this.#news = Promise.withResolvers();
      await this.#news.promise;
    }
    clearTimeout(timer);
    if (holds()) return;
    const said = safeText(`${await this.#shell.complaint()} ${this.#noise}`.replace(/\s+/g, " ").trim());
    const reason = `the provider ${this.#type} cannot reach its machine: ${said || "it gave no reason"}`;
    throw new Unreachable("ENOTSUP", reason, { cure: this.#transport.cure?.(said) });
  }
}
