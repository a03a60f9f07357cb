import type { FsStat } from "just-bash";
import { type Call, inside } from "./call.ts";

/** Everything at and under `name`, parents first, without following links. `enters` picks the folders to open. */
export async function* walk(
  call: Call,
  name: string,
  enters: (name: string, depth: number) => boolean = () => true,
  depth = 0,
): AsyncGenerator<{ name: string; stat: FsStat; depth: number }> {
  const stat = await call.attempt(`cannot access '${name}'`, () => call.fs.lstat(call.path(name)));
  if (!stat) return;
  yield { name, stat, depth };
  if (!stat.isDirectory || !enters(name, depth)) return;
  for (const child of await call.fs.readdir(call.path(name))) yield* walk(call, inside(name, child), enters, depth + 1);
}
