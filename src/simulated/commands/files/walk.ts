import { unlessPathError } from "../../../vfs/errors.ts";
import type { FileStatus } from "../../../vfs/vfs.ts";
import { type Call, inside } from "../call.ts";
import { quote } from "../wording.ts";
import { statusOf } from "./paths.ts";

export interface Visit {
  name: string;
  stat: FileStatus;
  depth: number;
}

export interface WalkRules {
  /** Whether a name is visited at all. Default: every one. */
  admits?(name: string): boolean;
  /** Whether a folder is opened, asked after it was visited. Default: every one. */
  enters?(folder: Visit): boolean;
  /** Which symlinks are followed, by the letters of GNU's options: none, the first name, or all. Default: none. */
  links?: "P" | "H" | "L";
  /** What cannot be looked at is left out without a word. */
  isQuiet?: boolean;
}

/** Everything at and under `top`, parents first. What cannot be looked at is reported, and a loop is left out. */
export async function* walk(call: Call, top: string, rules: WalkRules = {}): AsyncGenerator<Visit> {
  const { admits, enters, links, isQuiet } = rules;
  const attempt = <T>(subject: string, work: () => Promise<T>): Promise<T | undefined> =>
    isQuiet ? unlessPathError(work()) : call.attempt(subject, work);
  const waiting: [name: string, depth: number][] = [[top, 0]];
  const above: string[] = [];
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    const [name, depth] = next;
    if (admits?.(name) === false) continue;
    const follows = links === "L" || (links === "H" && depth === 0);
    const stat = await attempt(`cannot access ${quote(name)}`, () => statusOf(call, call.path(name), follows));
    above.length = depth;
    if (!stat || above.includes(stat.identity)) continue;
    const visit = { name, stat, depth };
    yield visit;
    if (stat.type !== "directory" || enters?.(visit) === false) continue;
    above.push(stat.identity);
    const entries = await attempt(`cannot read directory ${quote(name)}`, () => call.tree.readdir(call.path(name)));
    for (const entry of entries?.toReversed() ?? []) waiting.push([inside(name, entry.name), depth + 1]);
  }
}
