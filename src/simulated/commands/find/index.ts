import { posix } from "node:path";
import { type Call, inside, type Tool } from "../call.ts";
import { typeLetter } from "../file-status.ts";
import type { Entry } from "./entry.ts";
import { Expression } from "./expression.ts";

async function run(call: Call): Promise<void> {
  const { fs, context } = call;
  const args = [...call.args];
  let links = "-P";
  while (/^-[HLP]$/.test(args[0] ?? "")) links = args.shift() ?? links;
  const start = args.findIndex((arg) => /^(?:-.+|[(!])$/.test(arg));
  const roots = args.splice(0, start < 0 ? args.length : start);
  const expression = new Expression(call, args);
  const test = await expression.compile();
  const { minDepth, maxDepth, isDepthFirst } = expression;
  let visited = 0;

  function entryOf(shown: string, name: string, path: string, root: string, depth: number, type: string): Entry {
    const entry: Entry = {
      shown,
      name,
      path,
      root,
      depth,
      type,
      isPruned: false,
      stat: () => (entry.type === "l" ? fs.lstat(path) : fs.stat(path)),
    };
    if (++visited > context.limits.maxTraversalEntries)
      throw new RangeError(`traversal entry limit exceeded (${context.limits.maxTraversalEntries})`);
    return entry;
  }

  async function enter(folder: Entry, above: string[]): Promise<void> {
    const { shown, path, root, depth } = folder;
    context.executionScope?.throwIfAborted("find");
    for (const child of (await call.attempt(`'${shown}'`, () => fs.readdirWithFileTypes(path))) ?? []) {
      if (expression.hasQuit) return;
      const entry = entryOf(
        inside(shown, child.name),
        child.name,
        inside(path, child.name),
        root,
        depth + 1,
        typeLetter(child),
      );
      const outcome = child.isFile ? depth + 1 >= minDepth && test(entry) : visit(entry, above);
      if (typeof outcome !== "boolean") await call.attempt(`'${entry.shown}'`, async () => outcome);
    }
  }

  async function visit(entry: Entry, above: string[]): Promise<void> {
    const follows = links === "-L" || (links === "-H" && entry.depth === 0);
    const stat = follows ? await call.stat(entry.path) : undefined;
    if (stat) entry.type = typeLetter(stat);
    if (stat?.identity && above.includes(stat.identity))
      return call.fail(`File system loop detected at '${entry.shown}'`);
    if (!isDepthFirst && entry.depth >= minDepth) await test(entry);
    if (entry.type === "d" && !entry.isPruned && entry.depth < maxDepth)
      await enter(entry, stat?.identity ? [...above, stat.identity] : above);
    if (isDepthFirst && entry.depth >= minDepth && !expression.hasQuit) await test(entry);
  }

  for (const root of roots.length > 0 ? roots : ["."]) {
    const stat = expression.hasQuit ? undefined : await call.attempt(`'${root}'`, () => fs.lstat(call.path(root)));
    if (stat) await visit(entryOf(root, posix.basename(root) || root, call.path(root), root, 0, typeLetter(stat)), []);
  }
  for (const step of expression.lastSteps) await step();
}

/**
 * just-bash's `find` takes every `-exec` for true, so `-exec test ... \; -delete` deletes all. It does not expand
 * `{}.bak`, so `-exec mv {} {}.bak \;` moves each file onto the last. Neither can be mended from outside.
 */
export const find: Tool = { name: "find", run };
