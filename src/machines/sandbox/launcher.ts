import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, rmSync } from "node:fs";
import { join } from "node:path";
import pLimit from "p-limit";
import { makeFifos, openFifo } from "../../host/fifo.ts";
import type { Supervisor } from "../../host/supervisor.ts";
import { systemRuntime } from "../../runtime.ts";
import type { Pipes } from "./pipes.ts";
import type { SandboxPlan, SandboxSpec } from "./types.ts";

/** Making a FIFO takes a process, so they are made for this many commands at once. */
const BATCH = 32;
const SUFFIXES = [".in", ".out", ".err"];

/** Starts scripts/command.ts in a sandbox, on three new FIFOs. */
export class Launcher {
  readonly #folder: string;
  readonly #plan: SandboxPlan;
  readonly #supervisor: Supervisor;
  readonly #inTurn = pLimit(1);
  readonly #unused: string[] = [];

  constructor(spec: SandboxSpec, plan: SandboxPlan, supervisor: Supervisor) {
    this.#folder = plan.enter ? spec.folder : spec.shared;
    this.#plan = plan;
    this.#supervisor = supervisor;
  }

  /** The script runs nothing until it has read a whole request. If it did not start, its pipes are at their end. */
  launch(tag: string): Promise<Pipes> {
    return this.#inTurn(async () => {
      const name = await this.#takeName();
      const [stdin, stdout, stderr] = this.#paths(name) as [string, string, string];
      const ours: number[] = [];
      const theirs: number[] = [];
      try {
        ours.push(openFifo(stdin, "write"));
        for (const end of ["read", "child reads"] as const) {
          for (const path of [stdout, stderr]) ours.push(openFifo(path, end));
        }
        if (this.#plan.enter) {
          theirs.push(openFifo(stdin, "child reads"));
          for (const path of [stdout, stderr]) theirs.push(openFifo(path, "child writes"));
          await this.#enter(this.#plan.enter, tag, theirs);
        } else {
          await this.#supervisor.ask("run", tag, name);
        }
        return ours as Pipes;
      } catch (error) {
        for (const fd of ours) closeSync(fd);
        throw error;
      } finally {
        for (const fd of theirs) closeSync(fd);
        for (const path of this.#paths(name)) rmSync(path, { force: true });
      }
    });
  }

  /** Resolves when no launch is under way, so that nothing more appears in the folder. */
  settled(): Promise<void> {
    return this.#inTurn(() => {});
  }

  async #enter([program = "", ...args]: string[], tag: string, stdio: number[]): Promise<void> {
    const { shared, hostEnv: env = {} } = this.#plan;
    const client = spawn(program, [...args, `${shared}/command`, tag, "entered"], {
      stdio,
      env,
      cwd: "/",
      detached: true,
    });
    await once(client, "spawn");
    client.unref();
  }

  async #takeName(): Promise<string> {
    if (this.#unused.length === 0) {
      const names = Array.from({ length: BATCH }, () => systemRuntime.id().slice(0, 12));
      await makeFifos(names.flatMap((name) => this.#paths(name)));
      this.#unused.push(...names);
    }
    return this.#unused.pop() as string;
  }

  #paths(name: string): string[] {
    return SUFFIXES.map((suffix) => join(this.#folder, name + suffix));
  }
}
