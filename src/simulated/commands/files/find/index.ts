import { logCaught } from "../../../../debug.ts";
import { hasCode } from "../../../../errors.ts";
import { type Call, inside, type Tool } from "../../call.ts";
import { curly } from "../../wording.ts";
import { lastName, look, succeeds } from "../paths.ts";
import { deviceMinor, TYPE_LETTERS } from "../status.ts";
import type { Entry } from "./entry.ts";
import { Expression } from "./expression.ts";

async function run(call: Call): Promise<void> {
  const { tree, context } = call;
  const args = [...call.args];
  let links = "-P";
  while (/^-[HLP]$/.test(args[0] ?? "")) links = args.shift() ?? links;
  const start = args.findIndex((arg) => /^(?:-.+|[(!])$/.test(arg));
  const roots = args.splice(0, start < 0 ? args.length : start);
  const expression = new Expression(call, args, links);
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
      type: deviceMinor(path) ? "c" : type,
      isPruned: false,
      stat: () => (entry.type === "l" ? tree.lstat(path) : tree.stat(path)),
    };
    if (++visited > context.limits.maxTraversalEntries)
      throw new RangeError(`traversal entry limit exceeded (${context.limits.maxTraversalEntries})`);
    return entry;
  }

  async function enter(folder: Entry, above: string[]): Promise<void> {
    const { shown, path, root, depth } = folder;
    await call.drain();
    for (const child of (await call.attempt(curly(shown), () => tree.readdir(path))) ?? []) {
      if (expression.hasQuit) return;
      const entry = entryOf(
        inside(shown, child.name),
        child.name,
        inside(path, child.name),
        root,
        depth + 1,
        TYPE_LETTERS[child.type],
      );
      const outcome = child.type === "file" ? depth + 1 >= minDepth && test(entry) : visit(entry, above);
      if (typeof outcome !== "boolean") await call.attempt(curly(entry.shown), async () => outcome);
    }
  }

  /** Rejects if a link leads nowhere for another reason than that its target is missing. */
  function checkLink(path: string): Promise<unknown> {
    return tree.stat(path).catch((error) => {
      logCaught(error);
      if (!hasCode(error, "ENOENT", "ENOTDIR")) throw error;
    });
  }

  async function visit(entry: Entry, above: string[]): Promise<void> {
    const follows = expression.links === "-L" || (links === "-H" && entry.depth === 0);
    const stat = follows ? await look(call, entry.path) : undefined;
    if (follows && !stat && !(await succeeds(call, curly(entry.shown), () => checkLink(entry.path)))) return;
    if (stat) entry.type = deviceMinor(stat.identity) ? "c" : TYPE_LETTERS[stat.type];
    if (stat && above.includes(stat.identity)) return call.fail(`File system loop detected at '${entry.shown}'`);
    if (!isDepthFirst && entry.depth >= minDepth) await test(entry);
    if (entry.type === "d" && !entry.isPruned && entry.depth < maxDepth)
      await enter(entry, stat ? [...above, stat.identity] : above);
    if (isDepthFirst && entry.depth >= minDepth && !expression.hasQuit) await test(entry);
  }

  for (const root of roots.length > 0 ? roots : ["."]) {
    const stat = expression.hasQuit ? undefined : await call.attempt(curly(root), () => tree.lstat(call.path(root)));
    const entry = stat && entryOf(root, lastName(root), call.path(root), root, 0, TYPE_LETTERS[stat.type]);
    if (entry) await call.attempt(curly(root), () => visit(entry, []));
  }
  for (const step of expression.lastSteps) await step();
}

/**
 * just-bash's `find` takes every `-exec` for true, so `-exec test ... \; -delete` deletes all. It does not expand
 * `{}.bak`, so `-exec mv {} {}.bak \;` moves each file onto the last. Neither can be mended from outside.
 */
export const find: Tool = { name: "find", run };
