import { posix } from "node:path";
import type { StructuredPatch } from "diff";
import { Refusal } from "../workarounds/notices.ts";
import { bytesToText } from "../workarounds/raw-bytes.ts";
import { type Call, inside, type Tool } from "./call.ts";

function isAbsent(name: string | undefined, header: string | undefined): boolean {
  return name === "/dev/null" || /^1970-01-01 00:00:00/.test(header ?? "");
}

async function targetOf(call: Call, { oldFileName, newFileName }: StructuredPatch): Promise<string> {
  const strip = call.options.value("p");
  const names = [oldFileName, newFileName]
    .flatMap((name) => (name === undefined || name === "/dev/null" ? [] : bytesToText(name)))
    .map((name) => (strip === undefined ? posix.basename(name) : name.split(/\/+/).slice(Number(strip)).join("/")))
    .filter((name) => name !== "" && !name.startsWith("/") && !name.split("/").includes(".."));
  for (const name of names) if (await call.stat(inside(call.options.value("d") ?? ".", name))) return name;
  return names.at(-1) ?? "";
}

async function apply(call: Call, patch: StructuredPatch): Promise<void> {
  const { applyPatch, reversePatch } = await import("diff");
  const { options } = call;
  const name = call.operands[0] ?? (await targetOf(call, patch));
  const place = name.startsWith("/") ? name : inside(options.value("d") ?? ".", name);
  const exists = (await call.stat(place))?.isFile;
  const creates = patch.hunks.every(({ oldLines }) => oldLines === 0);
  if (!exists && !(creates && name))
    return call.fail(`can't find file to patch: '${name}'; perhaps you used the wrong -p option`, 1);
  if (!options.has("s")) call.print(`${options.has("dry-run") ? "checking" : "patching"} file ${name}\n`);
  const before = exists ? await call.read(place) : "";
  const after =
    before && isAbsent(patch.oldFileName, patch.oldHeader)
      ? false
      : applyPatch(before, patch, { autoConvertLineEndings: false });
  if (after === false) {
    const isReversed = applyPatch(before, reversePatch(patch)) !== false;
    const why = isReversed
      ? "Reversed (or previously applied) patch detected!"
      : "a hunk FAILED, and applying part of a patch, or with fuzz, is not supported in this simulated shell.";
    return call.fail(`${name}: ${why} The file was left as it is.`, 1);
  }
  if (options.has("dry-run")) return;
  if (options.has("b")) await call.save(place + (options.value("z") ?? ".orig"), before);
  if (after === "" && (isAbsent(patch.newFileName, patch.newHeader) || options.has("E")))
    await call.fs.rm(call.path(place));
  else await call.save(options.value("o") ?? place, after);
}

/** Unified diffs, by the `diff` library. A file is patched whole or not at all. */
export const patch: Tool = {
  name: "patch",
  failure: 2,
  loadsLibrary: true,
  options:
    "p|strip= i|input= o|output= d|directory= R|reverse s|silent|quiet dry-run b|backup z|suffix= E|remove-empty-files N|forward f|force t|batch u|unified no-backup-if-mismatch",
  async run(call) {
    const { parsePatch, reversePatch } = await import("diff");
    const text = await call.read(call.options.value("i") ?? call.operands[1] ?? "-");
    if (/^(?:rename from|copy from|new mode|GIT binary patch)/m.test(text))
      throw new Refusal("a patch that renames, copies, changes a mode or is binary");
    const patches = parsePatch(text).filter(({ hunks }) => hunks.length > 0);
    if (patches.length === 0 && text) throw new Refusal("a patch that is not a unified diff", "make it with diff -u");
    for (const one of patches) await apply(call, call.options.has("R") ? reversePatch(one) : one);
  },
};
