import { execFileSync } from "node:child_process";
import { quietly } from "../../debug.ts";
import { systemTool } from "../../host/find-program.ts";
import { MiB } from "../../limits.ts";
import { type ProcessInfo, type ProcessTable, tagIn } from "./process-table.ts";

const COLUMNS = ["pid", "ppid", "pgid", "state", "lstart", "command"].flatMap((name) => ["-o", `${name}=`]);
const LINE = /^ *(\d+) +(\d+) +(\d+) +(\S)\S* +(\w{3} \w{3} +\d+ [\d:]{8} \d{4}) +(\S*)(.*)$/gm;

/**
 * For a system without /proc. macOS shows no sessions, and hides the environment of its own programs, so process
 * groups stand for sessions.
 */
export class PsTable implements ProcessTable {
  #listed = new Map<number, { info: ProcessInfo; words: string }>();

  pids(): number[] {
    const options = { env: { LC_ALL: "C", TZ: "UTC" }, encoding: "latin1", maxBuffer: 256 * MiB } as const;
    this.#listed = new Map();
    const text = execFileSync(systemTool("ps"), ["axeww", ...COLUMNS], options);
    for (const [, pid, parent, group, state = "", start, program = "", words = ""] of text.matchAll(LINE)) {
      const info = {
        pid: Number(pid),
        start: Date.parse(`${start} UTC`),
        name: program.slice(program.lastIndexOf("/") + 1),
        state: state === "U" ? "D" : state,
        parent: Number(parent),
        group: Number(group),
        session: Number(group),
        threads: 1,
        isDead: state === "Z",
        isOfKernel: false,
        isForkOnly: false,
        memory: "",
      };
      this.#listed.set(info.pid, { info, words });
    }
    return [...this.#listed.keys()];
  }

  read(pid: number): ProcessInfo | undefined {
    return this.#listed.get(pid)?.info;
  }

  tagOf(pid: number, prefix: string): string {
    return tagIn(this.#listed.get(pid)?.words ?? "", prefix) ?? "";
  }

  threadStates({ state }: ProcessInfo): string[] {
    return [state];
  }

  isAlive({ pid, start }: ProcessInfo): boolean {
    return this.read(pid)?.start === start && quietly(() => process.kill(pid, 0)) === true;
  }

  reusedPids(): () => boolean {
    return () => true;
  }
}
