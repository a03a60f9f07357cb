// What the stand-ins for the four SDKs share: sandboxes that are boxes, and their processes.

import { type ChildProcessWithoutNullStreams, execFileSync, spawn, spawnSync } from "node:child_process";
import { on } from "node:events";
import { join } from "node:path";
import { tempDir } from "../support/temp.ts";
import { Box } from "./box.ts";

/** All that exist, oldest first. */
export const sandboxes: HostedSandbox[] = [];

/** On `setInterval`, which a test can fake without stopping the waits of a box. Returns what cancels it. */
function after(ms: number, act: () => void): () => void {
  const cancel = () => clearInterval(timer);
  const timer = setInterval(() => {
    cancel();
    act();
  }, ms).unref();
  return cancel;
}

export class HostedSandbox {
  readonly name: string;
  readonly box = new Box(join(tempDir(), "box"));
  readonly processes = new Set<HostedProcess>();
  state: "running" | "asleep" | "gone" = "asleep";
  expiresAt = Infinity;
  readonly #uid: number;
  #change: Promise<unknown> = Promise.resolve();
  #cancelExpiry = () => {};

  /** By default its user is not root, and cannot make /workspace. */
  constructor(name: string, uid = 1001) {
    this.name = name;
    this.#uid = uid;
    sandboxes.push(this);
  }

  static named(name: string): HostedSandbox | undefined {
    return sandboxes.find((each) => each.name === name);
  }

  async wake(): Promise<void> {
    await this.#inTurn(async () => {
      if (this.state === "gone") throw new Error("no such sandbox");
      if (!this.box.isRunning) await this.box.start({ uid: this.#uid, flags: ["--unshare-net"] });
      this.state = "running";
    });
  }

  /** Its processes are kept. */
  pause(): void {
    this.state = "asleep";
    this.#cancelExpiry();
    this.dropStreams();
  }

  /** Only its disk is kept. */
  async stop(): Promise<void> {
    this.pause();
    await this.#inTurn(() => this.box.kill());
  }

  async remove(): Promise<void> {
    if (this.state === "gone") return;
    await this.stop();
    this.state = "gone";
    sandboxes.splice(sandboxes.indexOf(this), 1);
    await this.box.remove();
  }

  expireIn(ms: number, act: () => void): void {
    this.#cancelExpiry();
    this.expiresAt = Date.now() + ms;
    this.#cancelExpiry = after(ms, act);
  }

  /** The processes go on, with their stdin open. */
  dropStreams(): void {
    for (const each of this.processes) each.drop();
  }

  expectRunning(): void {
    if (this.state !== "running") throw new Error("the sandbox is not running");
  }

  /** Runs a script to its end. A box has no `sudo`, so what the script asks of that is run afterwards, as root. */
  run(script: string): { exitCode: number | null } {
    this.expectRunning();
    const [program, ...args] = this.box.enter(["sh", "-c", `sudo() { echo "$@"; }; ${script}`]);
    const { stdout, status } = spawnSync(program, args, { encoding: "utf8" });
    const asRoot = this.box.enter(["sh", "-c", stdout]).filter((word) => !/^--set[ug]id=/.test(word));
    if (stdout) execFileSync(program, asRoot.slice(1));
    return { exitCode: status };
  }

  #inTurn(change: () => Promise<void>): Promise<void> {
    const done = this.#change.then(change);
    this.#change = done.catch(() => {});
    return done;
  }
}

export class HostedProcess {
  readonly child: ChildProcessWithoutNullStreams;
  /** Throws if the stream is dropped. */
  readonly output: AsyncIterable<[stream: "stdout" | "stderr", bytes: Buffer]>;
  readonly #sandbox: HostedSandbox;
  readonly #dropped = new AbortController();

  constructor(sandbox: HostedSandbox, argv: string[], { timeoutMs = 0, stdin = false } = {}) {
    sandbox.expectRunning();
    const [program, ...args] = sandbox.box.enter(argv);
    const child = spawn(program, args, { env: { PATH: process.env.PATH } });
    this.child = child;
    this.#sandbox = sandbox;
    this.output = on(child, "output", { close: ["close"], signal: this.#dropped.signal });
    for (const stream of ["stdout", "stderr"]) child[stream].on("data", (bytes) => child.emit("output", stream, bytes));
    child.stdin.on("error", () => {});
    if (!stdin) child.stdin.end();
    sandbox.processes.add(this);
    child.once("close", () => sandbox.processes.delete(this));
    if (timeoutMs > 0) {
      const cancel = after(timeoutMs, () => this.kill());
      child.once("close", cancel);
    }
  }

  /** Spoils what is not UTF-8. */
  async *text(): AsyncGenerator<{ stream: "stdout" | "stderr"; data: string }> {
    const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
    for await (const [stream, bytes] of this.output) {
      yield { stream, data: decoders[stream].decode(bytes, { stream: true }) };
    }
  }

  /** Small writes are quicker, so two that are not awaited change places. */
  async write(data: string | Uint8Array): Promise<void> {
    if (data.length > 1000) await new Promise((resolve) => setTimeout(resolve, 2));
    this.#sandbox.expectRunning();
    await new Promise<void>((resolve, reject) => {
      this.child.stdin.write(data, (error) => (error ? reject(error) : resolve()));
    });
  }

  async closeStdin(): Promise<void> {
    this.#sandbox.expectRunning();
    this.child.stdin.end();
  }

  drop(): void {
    this.#dropped.abort();
  }

  async kill({ withDescendants = false } = {}): Promise<void> {
    this.#sandbox.expectRunning();
    if (this.child.exitCode !== null || this.child.signalCode) return;
    const childrenOf = (pid: number): number[] =>
      (spawnSync("pgrep", ["-P", `${pid}`], { encoding: "utf8" }).stdout.match(/\d+/g) ?? []).map(Number);
    const treeOf = (pid: number): number[] => childrenOf(pid).flatMap((each) => [each, ...treeOf(each)]);
    // The child is nsenter, whose own child is the process.
    const pids = (withDescendants ? treeOf : childrenOf)(this.child.pid as number);
    spawnSync("sh", ["-c", 'kill -9 "$@"', "sh", ...pids.map(String)]);
  }
}
