import { appendFileSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../../debug.ts";
import { readCounter } from "./limits/cgroup-files.ts";

// What a sandbox's walls have refused or ended is told on the stderr of the commands that ran meanwhile. It goes by
// files in the sandbox's folder, so that the keeper of a spawned process can tell it too, with no server running.

/** A sign that the kernel has enforced a limit: a cgroup's counter has risen, or a command has ended with this code. */
export type Sign = { notice: string } & ({ file: string; counter: string } | { exitCode: number });

/** What has happened since it was made, as lines for stderr. */
export type News = (exitCode: number | undefined) => string;

const LOG_BYTES = 256 * 1024;
const LINES_TOLD = 10;

export function postNotice(folder: string, notice: string): void {
  const log = join(folder, "notices");
  quietly(() => (sizeOf(log) < LOG_BYTES ? appendFileSync : writeFileSync)(log, `${notice}\n`));
}

export function recordSigns(folder: string, signs: Sign[]): void {
  writeFileSync(join(folder, "signs.json"), JSON.stringify(signs));
}

export function followNotices(folder: string): News {
  const log = join(folder, "notices");
  const offset = sizeOf(log);
  const signs: Sign[] = quietly(() => JSON.parse(readFileSync(join(folder, "signs.json"), "utf8"))) ?? [];
  const count = (sign: Sign): number => ("file" in sign ? readCounter(sign.file, sign.counter) : 0);
  const before = signs.map(count);
  return (exitCode) => {
    const size = sizeOf(log);
    const posted = size === offset ? undefined : quietly(() => readFileSync(log).subarray(size < offset ? 0 : offset));
    const seen = signs.filter((sign, n) =>
      "file" in sign ? count(sign) > (before[n] ?? 0) : sign.exitCode === exitCode,
    );
    const lines = new Set([...seen.map(({ notice }) => notice), ...(posted?.toString().split("\n") ?? [])]);
    lines.delete("");
    const told = [...lines].slice(0, LINES_TOLD);
    if (lines.size > told.length) told.push(`and ${lines.size - told.length} more`);
    return told.map((line) => `sandbox: ${line}\n`).join("");
  };
}

function sizeOf(file: string): number {
  return statSync(file, { throwIfNoEntry: false })?.size ?? 0;
}
