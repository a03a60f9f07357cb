import { posix } from "node:path";
import type { CompleterResult } from "node:readline";
import { logCaught, logging } from "../../debug.ts";
import type { S3CachedFs } from "../../index.ts";
import { visible } from "../output.ts";

const LAST_WORD = /(?:\\.|[^\s\\;|&<>()="'`])*$/u;
const SPECIAL = /[^\p{L}\p{M}\p{N}_.,:+@%/-]/gu;

/** Completes the path before the cursor. An agent chose the names, so each is escaped to stay one inert word. */
export async function completePath(fs: S3CachedFs, cwd: string, line: string): Promise<CompleterResult> {
  const word = LAST_WORD.exec(line)?.[0] ?? "";
  const typedName = word.slice(word.lastIndexOf("/") + 1);
  const folder = posix.resolve(cwd, unescaped(word.slice(0, word.length - typedName.length)));
  const start = unescaped(typedName);
  // Tab has no way to show an error, and the next command will if the store is at fault.
  const entries = await fs.readdir(folder, { withFileTypes: true }).catch(logging(() => []));
  const fitting = entries.filter(
    ({ name }) => name.startsWith(start) && (start !== "" || !name.startsWith(".")) && visible(name) === name,
  );
  const completions = fitting.map(async ({ name, type }) => {
    const resolved = type === "symlink" ? await fs.stat(posix.join(folder, name)).catch(logCaught) : { type };
    const ending = resolved?.type === "directory" ? "/" : fitting.length === 1 ? " " : "";
    return typedName + name.slice(start.length).replace(SPECIAL, "\\$&") + ending;
  });
  return [await Promise.all(completions), typedName];
}

function unescaped(word: string): string {
  return word.replace(/\\(.)/gu, "$1");
}
