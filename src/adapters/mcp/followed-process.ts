import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { logCaught } from "../../debug.ts";
import { asFailure, FsError } from "../../errors.ts";
import type { WorkspaceProcess } from "../../provider/processes.ts";
import { countLines, fits, joinLines, tail } from "../../shell/cut-output.ts";
import type { SpawnOptions } from "../../shell/processes/spawn-options.ts";
import { causeOf } from "../../shell/processes/summary.ts";
import type { WorkspaceShell } from "../../shell/shell.ts";
import { SHOWN } from "../shown.ts";
import { page } from "./page.ts";

/** Leaves room for the note on a cut, and for the outcome. */
const OUTPUT = { maxBytes: SHOWN.maxBytes - 1000, maxLines: SHOWN.maxLines - 10 };
const LOOK_MS = 50;
/** One that is forgotten shows its output from the start again. */
const REMEMBERED = 100;

/** A process, and how much of its output the client has been shown. */
export class FollowedProcess {
  readonly handle: WorkspaceProcess;
  #shown: { cursor?: string; lineEnds: number } = { lineEnds: 0 };

  constructor(handle: WorkspaceProcess) {
    this.handle = handle;
  }

  /** Resolves to whether it has ended. */
  async endsWithin(ms: number, signal: AbortSignal): Promise<boolean> {
    const deadline = performance.now() + ms;
    while ((await this.handle.status()).state === "running") {
      if (performance.now() >= deadline) return false;
      await sleep(LOOK_MS, undefined, { signal });
    }
    return true;
  }

  /** A line on how it stands. An exit is told only once the writes are durable, and a failure to save them is an error. */
  async outcome(signal: AbortSignal): Promise<{ text: string; exitCode?: number; isError?: boolean }> {
    const status = await this.handle.status();
    if (status.state === "running") return { text: "[Still running]" };
    try {
      const { exitCode, revision } = await this.handle.wait({ signal });
      return { text: `[Exit code ${exitCode}${causeOf(status)}, at revision ${revision}]`, exitCode };
    } catch (error) {
      logCaught(error);
      return {
        text: `[It has ended, but not all of its writes are known to be saved: ${asFailure(error).message}]`,
        isError: true,
      };
    }
  }

  /** What it has printed since the last such call. Of too much, the end. */
  async newOutput(signal: AbortSignal): Promise<string> {
    const earlier = this.#shown;
    const { text, cursor } = await this.#read(earlier.cursor, signal);
    if (text === "") return "";
    const lines = countLines(text);
    this.#shown = { cursor, lineEnds: earlier.lineEnds + lines - (text.endsWith("\n") ? 0 : 1) };
    if (fits({ stdout: text, stderr: "" }, OUTPUT)) return text;
    const totals = `${Buffer.byteLength(text)} bytes, ${lines} lines are new`;
    const note = `[Output truncated: ${totals}. For their start, call read_process_output with offset ${earlier.lineEnds + 1}.]`;
    return joinLines(tail(text, OUTPUT.maxBytes, OUTPUT.maxLines), note);
  }

  /** Lines of the log as it is kept, shown before or not. */
  async outputFrom(offset: number, signal: AbortSignal): Promise<string> {
    const { text } = await this.#read(undefined, signal);
    return page(text, {
      name: "the output",
      offset,
      limit: OUTPUT.maxLines,
      forLongLine: "send such output to a file",
    });
  }

  async #read(from: string | undefined, signal: AbortSignal): Promise<{ text: string; cursor?: string }> {
    let [text, cursor] = ["", from];
    for await (const chunk of this.handle.logs({ cursor: from, signal })) {
      text += chunk.text;
      cursor = chunk.cursor;
    }
    return { text, cursor };
  }
}

/** The processes that one server's client has started or asked about. */
export class FollowedProcesses {
  readonly #shell: WorkspaceShell;
  readonly #followed = new LRUCache<string, FollowedProcess>({ max: REMEMBERED });
  /** By id: those that this server has started, and whether each was given a pipe. */
  readonly #started = new Map<string, { hasInput: boolean }>();

  constructor(shell: WorkspaceShell) {
    this.#shell = shell;
  }

  async start(command: string, options: SpawnOptions): Promise<FollowedProcess> {
    const handle = await this.#shell.spawn(command, options);
    this.#started.set(handle.id, { hasInput: options.stdin === "pipe" });
    return this.#follow(handle);
  }

  /** Whether this server started it. */
  isOwn(id: string): boolean {
    return this.#started.has(id);
  }

  hasInput(id: string): boolean {
    return this.#started.get(id)?.hasInput ?? false;
  }

  async find(id: string): Promise<FollowedProcess> {
    const handle = this.#followed.get(id)?.handle ?? (await this.#shell.getProcess(id));
    if (handle) return this.#follow(handle);
    throw new FsError("ENOENT", `there is no process ${JSON.stringify(id)}`, { cure: "list_processes has their ids" });
  }

  #follow(handle: WorkspaceProcess): FollowedProcess {
    const followed = this.#followed.get(handle.id) ?? new FollowedProcess(handle);
    this.#followed.set(handle.id, followed);
    return followed;
  }
}
