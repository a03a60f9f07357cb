import { accessSync, closeSync, constants, readdirSync, statSync } from "node:fs";
import { logCaught, quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { findProgram } from "../../host/find-program.ts";
import { systemCode } from "../../host/folder.ts";
import type { SupervisorConfig } from "../config.ts";
import type { StartArgs } from "../protocol/jobs.ts";
import { bun } from "./bun.ts";
import { startUnderBun } from "./bun-terminal.ts";
import type { Child, Launch, OnOutput } from "./child.ts";
import { prepared, shellCommand } from "./command-line.ts";
import { PipePool } from "./pipe-pool.ts";
import { startPlain } from "./plain-child.ts";
import { readProc } from "./proc-table.ts";
import { findTerminalTools, startUnderScript } from "./script-terminal.ts";
import type { Tracer } from "./tracer.ts";

/** Of the supervisor's variables, those that are there for its own sake. */
const OWN_VARIABLES = /^(?:S3CFS_.*|BUN_BE_BUN|ELECTRON_RUN_AS_NODE|OLDPWD|_)$/;
const O_CLOEXEC = 0o2000000;
const FEW_PROCESSES = 1000;
const DEFAULT_TERM = "xterm-256color";

/** Starts the first process of each job. */
export class Launcher {
  readonly #tracer: Tracer;
  readonly #cgroups: number[];
  readonly #pipes: PipePool | undefined;
  /** An image's own, such as PATH. */
  readonly #env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !OWN_VARIABLES.test(name)));
  readonly #shell = findProgram("bash") ?? "/bin/sh";

  constructor({ cgroups }: SupervisorConfig, tracer: Tracer) {
    this.#tracer = tracer;
    this.#cgroups = cgroups?.join ?? [];
    if (process.platform !== "linux") return;
    if (!bun) quietly(closeStrayDescriptors);
    this.#pipes = new PipePool(tracer);
  }

  get makesTerminals(): boolean {
    return bun?.Terminal !== undefined || findTerminalTools() !== undefined;
  }

  /** A command does without a terminal that cannot be made. For a spawned process that is `ENOTSUP`. */
  async start(args: StartArgs, isSpawned: boolean, onOutput: OnOutput): Promise<Child> {
    const { id, command, cwd, rlimits } = args;
    const hasTerminal = args.terminal !== undefined && this.makesTerminals;
    if (args.terminal && !hasTerminal && isSpawned) {
      throw new FsError("ENOTSUP", "this sandbox cannot make a terminal", {
        cure: "install `script` and `stty` there, or run the server on Bun",
      });
    }
    const refuse = (exitCode: number, text: string): Child => {
      void onOutput(hasTerminal ? "stdout" : "stderr", Buffer.from(`bash: ${text}\n`));
      const exited = Promise.resolve({ exitCode });
      return { exited, drained: exited, input: { write: async () => false, close() {} } };
    };
    const fault = faultOf(cwd);
    if (fault) return refuse(1, `cannot run in '${cwd}': ${fault}`);

    const { words, env } =
      typeof command === "string" ? shellCommand(this.#shell, command) : { words: command, env: {} };
    const launch: Launch = {
      words: prepared(words, this.#tracer.newTag(id), rlimits, this.#cgroups.length),
      cwd,
      env: { ...this.#env, ...(hasTerminal && { TERM: DEFAULT_TERM }), ...args.env, ...env, PWD: cwd },
      descriptors: this.#cgroups,
      onOutput,
      claimSession: (leader) => this.#tracer.claimSession(leader, id),
    };
    // `ulimit` counts the processes that make pipes too, and a small limit would leave the command no room.
    if ((rlimits.processes ?? Infinity) < FEW_PROCESSES) await this.#pipes?.settle();
    try {
      return await this.#launch(launch, hasTerminal ? args.terminal : undefined, isSpawned);
    } catch (error) {
      if (systemCode(error) !== "E2BIG") throw error;
      logCaught(error);
      return refuse(126, "Argument list too long");
    }
  }

  /** Call it when nobody is waiting for this process. */
  prepare(): void {
    this.#pipes?.refill();
  }

  async #launch(launch: Launch, size: StartArgs["terminal"], isSpawned: boolean): Promise<Child> {
    if (!size) return startPlain(launch, await this.#pipes?.take());
    // Bun's terminal cannot make a guest wait for a slow reader, which a log never is.
    const tools = isSpawned && bun?.Terminal ? undefined : findTerminalTools();
    if (tools && this.#pipes) {
      return startUnderScript(launch, size, { tools, pipes: await this.#pipes.take(), helpers: this.#tracer.helpers });
    }
    if (!bun) throw new FsError("ENOTSUP", "this sandbox cannot make a terminal");
    return startUnderBun(bun, launch, size);
  }
}

function faultOf(cwd: string): string | undefined {
  try {
    if (!statSync(cwd).isDirectory()) return "Not a directory";
    accessSync(cwd, constants.X_OK);
    return undefined;
  } catch (error) {
    logCaught(error);
    return systemCode(error) === "EACCES" ? "Permission denied" : "No such file or directory";
  }
}

/** Node keeps only the first few of the descriptors that it has inherited from its children. */
function closeStrayDescriptors(): void {
  for (const fd of readdirSync("/proc/self/fd").map(Number)) {
    const flags = fd > 2 ? /^flags:\s*(\d+)/m.exec(readProc(`self/fdinfo/${fd}`) ?? "")?.[1] : undefined;
    if (fd > 15 && flags !== undefined && (Number.parseInt(flags, 8) & O_CLOEXEC) === 0) closeSync(fd);
  }
}
