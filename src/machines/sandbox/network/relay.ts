import { spawn } from "node:child_process";
import { closeSync, existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Duplex, Readable } from "node:stream";
import { logCaught, logging } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { readFifo, writeFifo } from "../../../host/fifo.ts";
import { systemTool } from "../../../host/find-program.ts";
import { systemRuntime } from "../../../runtime.ts";
import type { Inside } from "../inside.ts";
import { MarkedOutput } from "../marked-output.ts";
import { encodeRequest } from "../request.ts";
import { NO_LANGUAGE, RELAY_JAVASCRIPT, RELAY_LAUNCHER, RELAY_PERL, RELAY_READY } from "../scripts/relay.ts";
import { lendRuntime } from "./lend-runtime.ts";
import { Link } from "./link.ts";
import { PROXY_PORT } from "./options.ts";

const START_MS = 60_000;
/** A guest that keeps killing its relay costs the server one start in this time. */
const RESTART_MS = 1000;

/** Keeps a relay running inside one sandbox, from its first use. A guest may kill it, and then another is started. */
export class Relay {
  readonly #inside: Inside;
  readonly #onGuestConnection: ((connection: Duplex) => void) | undefined;
  #starting: Promise<Link> | undefined;
  #link: Link | undefined;
  #endLast: (() => Promise<void>) | undefined;
  #closed = false;

  /** With `onGuestConnection`, it listens on the proxy's port. */
  constructor(inside: Inside, onGuestConnection?: (connection: Duplex) => void) {
    this.#inside = inside;
    this.#onGuestConnection = onGuestConnection;
  }

  async link(): Promise<Link> {
    if (this.#link && !this.#link.closed) return this.#link;
    this.#starting ??= this.#start().finally(() => {
      this.#starting = undefined;
    });
    return this.#starting;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#endLast?.();
    await this.#starting?.catch(logCaught);
    await this.#endLast?.();
  }

  async #start(): Promise<Link> {
    const { shared } = this.#inside.spec;
    const scripts = Object.entries({ "relay.pl": RELAY_PERL, "relay.cjs": RELAY_JAVASCRIPT });
    await Promise.all(scripts.map(([name, text]) => writeFile(join(shared, name), text)));
    const lent = join(shared, "runtime");
    let result = await this.#run();
    if (result === NO_LANGUAGE && !existsSync(lent) && (await lendRuntime(lent))) result = await this.#run();
    if (result instanceof Link) return result;
    const why = result === NO_LANGUAGE ? "it has no perl, node or bun" : result;
    throw new FsError("ENOTSUP", `the sandbox cannot run the relay for \`portUrl\` and \`network.allow\`: ${why}`, {
      cure: "give it perl, node or bun, and limits that leave room for one",
    });
  }

  /** The link to a relay that is ready, or why there is none. */
  async #run(): Promise<Link | string | typeof NO_LANGUAGE> {
    const { plan, supervisor } = this.#inside;
    await this.#endLast?.();
    if (this.#closed) return "the sandbox has ended";
    const { tag, pipes } = await this.#inside.launch();
    const [stdin, stdout, stderr, blockingStdout, blockingStderr] = pipes;
    const writer = writeFifo(stdin);
    const link = new Link(writer, this.#onGuestConnection);
    const output = readInBackground(blockingStdout);
    for (const fd of [stdout, blockingStdout, blockingStderr]) closeSync(fd);
    const complaints = readFifo(stderr);

    let ended: Promise<void> | undefined;
    const end = (): Promise<void> => {
      link.close();
      output.destroy();
      complaints.close();
      // What cannot be ended now goes with the sandbox.
      ended ??= supervisor
        .ask("unspare")
        .then(() => supervisor.end("signal", tag))
        .catch(logCaught);
      return ended;
    };
    this.#endLast = end;
    const cancel = systemRuntime.after(START_MS, () => void end());
    const greeted = greeting(output, link);
    const port = `${this.#onGuestConnection ? PROXY_PORT : 0}`;
    const command = ["sh", "-c", RELAY_LAUNCHER, "relay", plan.shared, port];
    await writer.write(encodeRequest({ command, cwd: "/", env: { PATH: plan.env?.PATH } }));
    const isReady = await greeted;
    const marked = new MarkedOutput(tag);
    let said = "";
    while (!isReady && !marked.end && said.length < 4096) {
      const bytes = await complaints.read();
      said += Buffer.concat(marked.take(bytes));
      if (!bytes) break;
    }
    cancel();
    if (!isReady) {
      await end();
      return marked.end?.exitCode === NO_LANGUAGE ? NO_LANGUAGE : (said || marked.preamble).trim() || "it was killed";
    }

    await supervisor.ask("spare", tag);
    this.#link = link;
    const onEnd = (): void => {
      void end();
      if (!this.#onGuestConnection || this.#closed || !supervisor.alive) return;
      systemRuntime.after(RESTART_MS, () => void this.link().catch(logCaught), { background: true });
    };
    if (link.closed) onEnd();
    else output.once("close", onEnd);
    return link;
  }
}

/** Whether the relay has said that it is ready. What it writes after that goes to `link`. */
function greeting(output: Readable, link: Link): Promise<boolean> {
  return new Promise((resolve) => {
    let before: string | undefined = "";
    output.once("close", () => {
      link.close();
      resolve(false);
    });
    output.on("data", (bytes: Buffer) => {
      if (before === undefined) {
        link.take(bytes);
        if (link.closed) output.destroy();
        return;
      }
      before = before.slice(-RELAY_READY.length) + bytes.toString("latin1");
      const at = before.indexOf(RELAY_READY);
      if (at < 0) return;
      link.take(Buffer.from(before.slice(at + RELAY_READY.length), "latin1"));
      before = undefined;
      resolve(true);
    });
  });
}

/** Through a `cat`, since Bun can wait for a child's output, but not for a FIFO, and still let the process exit. */
function readInBackground(fd: number): Readable {
  const cat = spawn(systemTool("cat"), [], { stdio: [fd, "pipe", "ignore"], env: {}, cwd: "/", detached: true });
  const output = cat.stdout as Readable & { unref?(): void };
  cat
    .on(
      "error",
      logging(() => output.destroy()),
    )
    .unref();
  output.on("error", logCaught).once("close", () => cat.kill("SIGKILL"));
  // A listener for data, which is added in this turn, would undo it.
  setImmediate(() => output.unref?.());
  return output;
}
