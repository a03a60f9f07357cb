// Where a supervisor's files lie, on the host and as it sees them.

import { chmodSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { HIDDEN, type SandboxAddress } from "../../host/sandbox-record.ts";
import type { SupervisorConfig } from "../../supervisor/config.ts";
import {
  KEPT,
  LAUNCH_FILE,
  type Launch,
  PROCESS_NAME,
  ROLE_VARIABLE,
  type Role,
  RUNTIME_VARIABLES,
} from "../../supervisor/protocol/launch.ts";
import { hostRuntime, LOADED, lentRuntime, NO_RUNTIME } from "./runtime.ts";
import type { SandboxBind, SandboxPlan, SandboxSpec } from "./types.ts";

/** It cannot be listed, so `find /` and `rm -rf /*` miss what is in it. */
export const INSIDE = "/run/.s3cfs";
const PROGRAM_FILE = `${PROCESS_NAME}-1`;
const START_FILE = `${PROCESS_NAME}-2`;
const SOCKET = "socket";

/** What a confining provider must show for the supervisor's sake. */
export async function supervisorBinds(root: string, state: string, folder: string): Promise<SandboxBind[]> {
  const runtime = Object.entries(await lentRuntime());
  return [
    { path: INSIDE, source: join(folder, HIDDEN), readonly: true },
    { path: `${INSIDE}/root`, source: root, readonly: false },
    { path: `${INSIDE}/state`, source: state, readonly: false },
    ...runtime.map(([name, source]) => ({ path: `${INSIDE}/${name}`, source, readonly: true })),
  ];
}

export class Layout {
  readonly #spec: SandboxSpec;
  readonly #plan: SandboxPlan;
  readonly #state: string;
  readonly #confined: boolean;

  constructor(spec: SandboxSpec, plan: SandboxPlan, state: string, confined: boolean) {
    this.#spec = spec;
    this.#plan = plan;
    this.#state = state;
    this.#confined = confined;
  }

  /** `shell` is the plan's `start` or `enter`. */
  command(shell: string[], role: Role): string[] {
    return [...shell, `${this.#plan.shared}/${START_FILE}`, role];
  }

  get address(): SandboxAddress {
    const { enter, text = false } = this.#plan;
    if (enter) return { enter: this.command(enter, "connect"), text };
    return { socket: join(this.#confined ? this.#state : this.#spec.shared, SOCKET) };
  }

  config(prefix: string): SupervisorConfig {
    const { root } = this.#spec;
    if (!this.#confined)
      return { confined: false, root, drafts: join(dirname(root), "drafts"), state: this.#state, prefix };
    return {
      confined: true,
      root: `${INSIDE}/root`,
      drafts: `${INSIDE}/root/run/.drafts`,
      state: `${INSIDE}/state`,
      prefix,
    };
  }

  /** Makes all that the supervisor needs but its `Launch` and the lines that start it. */
  write(program: string): void {
    const { shared } = this.#spec;
    for (const path of [shared, this.#state]) mkdirSync(path, { recursive: true, mode: 0o700 });
    // A guest may have taken its own rights away, which must not stop every later start.
    chmodSync(this.#state, 0o700);
    writeFileSync(join(shared, PROGRAM_FILE), program);
    // Else one further up would say what kind of module the program is.
    writeFileSync(join(shared, "package.json"), '{"type":"commonjs"}');
    if (this.#confined) this.#makeHiddenFolder();
    else symlinkSync(hostRuntime(), join(shared, PROCESS_NAME));
  }

  #makeHiddenFolder(): void {
    const { shared, folder } = this.#spec;
    // Machine rule 10: so that a command line need name no folder.
    for (const name of this.#lentPrograms()) symlinkSync(`${INSIDE}/${name}`, join(shared, name));
    const hidden = join(folder, HIDDEN);
    mkdirSync(hidden);
    for (const name of this.#hiddenNames()) {
      if (name === "root" || name === "state") mkdirSync(join(hidden, name));
      else writeFileSync(join(hidden, name), "");
    }
    chmodSync(hidden, 0o111);
  }

  writeLaunch(config: SupervisorConfig, version: string): void {
    const { enter, text = false } = this.#plan;
    // An engine's mounts may not carry a socket. A relative path keeps within the bound on an address's length.
    const confinedSocket = enter ? `/dev/shm/.${PROCESS_NAME}` : `${INSIDE}/state/${SOCKET}`;
    const launch: Launch = { config, version, text, socket: this.#confined ? confinedSocket : SOCKET };
    writeFileSync(join(this.#spec.shared, LAUNCH_FILE), JSON.stringify(launch));
    writeFileSync(join(this.#spec.shared, START_FILE), this.#startLines(config).join("\n"));
  }

  #hiddenNames(): string[] {
    return this.#spec.binds.filter(({ path }) => dirname(path) === INSIDE).map(({ path }) => basename(path));
  }

  #lentPrograms(): string[] {
    return [PROCESS_NAME, LOADED].filter((name) => this.#hiddenNames().includes(name));
  }

  /** For the shell in which the plan's command lines end. They only set variables, and name the runtime. */
  #startLines({ cgroups }: SupervisorConfig): string[] {
    const runtime = (this.#confined ? this.#lentPrograms() : [PROCESS_NAME]).map((name) => `./${name}`).join(" ");
    return [
      `cd ${quote(this.#plan.shared)} || exit`,
      `export ${ROLE_VARIABLE}="$1"`,
      ...runtimeExports(this.#lentPrograms().includes(LOADED) ? { LD_LIBRARY_PATH: INSIDE } : {}),
      runtime
        ? `set -- ${runtime}`
        : `set -- "$(command -v node || command -v bun)"; [ -n "$1" ] || { echo ${quote(NO_RUNTIME)} >&2; exit 1; }`,
      `[ $$ = 1 ] || exec "$@" ./${PROGRAM_FILE}`,
      // Process 1 must reap orphans, which a shell does while it waits, and Node does not.
      `"$@" ./${PROGRAM_FILE}`,
      "code=$?",
      // It may have died in a pause. On version 1 a frozen guest would not die, and process 1 could not end.
      ...(cgroups?.freezer?.version === 1 ? [`echo THAWED >&${cgroups.freezer.state}`] : []),
      "exit $code\n",
    ];
  }
}

/** Lines of a shell's that set the runtime's variables, and keep the machine's own values for its guests. */
export function runtimeExports(more: Record<string, string> = {}): string[] {
  const variables = Object.entries({ ...RUNTIME_VARIABLES, ...more });
  return variables.map(([name, value]) => `export ${KEPT}${name}="$${name}" ${name}=${quote(value)}`);
}

/** As one word of a shell's. */
export function quote(word: string): string {
  return `'${word.replaceAll("'", "'\\''")}'`;
}
