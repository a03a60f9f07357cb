import { globMatcher } from "../../regex/glob.ts";
import { type Call, inside, type Tool } from "./call.ts";
import { sizeOf } from "./size.ts";

async function branch(
  call: Call,
  folder: string,
  indent: string,
  levels: number,
  counts: { folders: number; files: number },
): Promise<void> {
  const { options, fs } = call;
  const ignored = options
    .values("I")
    .flatMap((patterns) => patterns.split("|").map((pattern) => globMatcher([pattern], "name")));
  const entries = (await fs.readdirWithFileTypes(call.path(folder))).filter(
    ({ name, isDirectory }) =>
      (options.has("a") || !name.startsWith(".")) &&
      (isDirectory || !options.has("d")) &&
      !ignored.some((matches) => matches(name)),
  );
  if (options.has("dirsfirst")) entries.sort((a, b) => Number(b.isDirectory) - Number(a.isDirectory));
  for (const [at, { name, isDirectory, isSymbolicLink }] of entries.entries()) {
    const [path, isLast] = [inside(folder, name), at === entries.length - 1];
    const target = isSymbolicLink ? ` -> ${await fs.readlink(call.path(path))}` : "";
    call.print(`${indent}${isLast ? "└" : "├"}── ${options.has("f") ? path : name}${target}\n`);
    counts[isDirectory ? "folders" : "files"]++;
    if (isDirectory && levels > 1)
      await branch(call, path, indent + (isLast ? "    " : "│\u00a0\u00a0 "), levels - 1, counts);
  }
}

/** just-bash's `tree` lacks `-I`, and draws and counts otherwise. */
export const tree: Tool = {
  name: "tree",
  options: "a d f L= I= dirsfirst noreport",
  failure: 2,
  async run(call) {
    const counts = { folders: 0, files: 0 };
    for (const root of call.operands.length > 0 ? call.operands : ["."]) {
      call.print(`${root}\n`);
      counts.folders++;
      await call.attempt(root, () =>
        branch(call, root, "", call.options.values("L").map(sizeOf).at(-1) ?? Infinity, counts),
      );
    }
    const { folders, files } = counts;
    const report = [`${folders} director${folders === 1 ? "y" : "ies"}`, `${files} file${files === 1 ? "" : "s"}`];
    if (!call.options.has("noreport")) call.print(`\n${report.slice(0, call.options.has("d") ? 1 : 2).join(", ")}\n`);
  },
};
