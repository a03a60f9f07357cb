import { zstdCompressSync, zstdDecompressSync } from "node:zlib";
import { Refusal } from "../../../workarounds/notices.ts";
import { fromBuffer } from "../../../workarounds/raw-bytes.ts";
import type { Call, Tool } from "../../call.ts";
import { gunzipped, gzipped } from "../gzip.ts";
import { look, readWhole, writeWhole } from "../paths.ts";
import { collect } from "./create.ts";
import { Extraction, selected } from "./extract.ts";
import { runForeign } from "./foreign.ts";
import { type Member, pack, unpack } from "./format.ts";
import { lister, operandsOf } from "./names.ts";

const OPTIONS = `c|create x|extract|get t|list r|append u|update d|diff|compare delete f|file= C|directory= v|verbose
  z|gzip|gunzip j|bzip2 J|xz zstd a|auto-compress O|to-stdout p|preserve-permissions|same-permissions
  no-same-permissions o|no-same-owner m|touch k|keep-old-files skip-old-files keep-newer-files overwrite no-overwrite-dir
  h|dereference hard-dereference P|absolute-names T|files-from= null exclude= X|exclude-from= exclude-vcs no-recursion
  wildcards no-anchored strip-components|strip= transform|xform= remove-files sort= mtime= mode= owner= group=
  numeric-owner full-time H|format= warning= one-file-system no-xattrs add-file=`;
const FATAL = "Error is not recoverable: exiting now";
const SUFFIXES = { z: /\.t?gz$/, j: /\.t?bz2?$/, J: /\.t?xz$/, zstd: /\.t?zst$/ };
const MAGIC = { z: "\x1f\x8b", j: "BZh9", J: "\xfd7zXZ", zstd: "\x28\xb5\x2f\xfd" };

type Compression = keyof typeof MAGIC;

/** Takes `tar cf x.tar` apart, and makes an option of each name, since `-C` and `--exclude` count from where they stand. */
function inOrder([first = "", ...others]: string[]): string[] {
  const isBundle = first !== "" && !first.startsWith("-");
  const bundled = [...first].flatMap((letter) => [
    `-${letter}`,
    ...(isBundle && /[fCTXH]/.test(letter) ? others.splice(0, 1) : []),
  ]);
  const args = [...(isBundle ? bundled : [first]), ...others];
  const end = args.includes("--") ? args.indexOf("--") : args.length;
  const takesValue = (option = ""): boolean =>
    /^-[^-fCTXH]*[fCTXH]$/.test(option) ||
    (/^--[^=]+$/.test(option) && new RegExp(`\\b${option.slice(2).replace(/[^\w-]/g, "")}(?:\\|\\S+)?=`).test(OPTIONS));
  return args.flatMap((arg, at) => {
    const isName = at > end || (!/^-./.test(arg) && !takesValue(args[at - 1]));
    return at === end ? [] : isName ? `--add-file=${arg}` : arg;
  });
}

function compressionFor({ options }: Call, name: string): Compression | undefined {
  const kinds = Object.keys(SUFFIXES) as Compression[];
  return (options.has("a") ? kinds.find((kind) => SUFFIXES[kind].test(name)) : undefined) ?? options.last(...kinds);
}

async function compressed(archive: Buffer, kind: Compression | undefined): Promise<Buffer> {
  return kind === undefined ? archive : kind === "z" ? gzipped(archive) : zstdCompressSync(archive);
}

function compressionOf(data: Uint8Array): Compression | undefined {
  const start = fromBuffer(data.subarray(0, 6));
  return (Object.keys(MAGIC) as Compression[]).find((kind) => start.startsWith(MAGIC[kind]));
}

async function isForeign(call: Call, name: string, mode: string): Promise<boolean> {
  const size = mode === "c" || name === "-" ? 0 : ((await look(call, name))?.size ?? 0);
  const found = size > 6 ? compressionOf(await call.tree.readRange(call.path(name), 0, 6)) : undefined;
  return /^[jJ]$/.test(found ?? compressionFor(call, name) ?? "");
}

async function readArchive(call: Call, name: string, mayBeCompressed: boolean): Promise<Buffer> {
  if (call.options.has("z", "zstd") && !call.channelOf(name) && !(await look(call, name))) {
    // GNU's opens a compressed archive in the child that unpacks it.
    call.warn(`tar (child): ${name}: Cannot open: No such file or directory\n`);
    call.warn(`tar (child): ${FATAL}\ntar: Child returned status 2\n`);
    throw new Error(FATAL);
  }
  const data = await call.attempt(`${name}: Cannot open`, () => readWhole(call, name));
  if (!data) throw new Error(FATAL);
  const [kind, asked] = [compressionOf(data), call.options.last("z", "zstd")];
  if (kind && !mayBeCompressed) throw new Error("Cannot update compressed archives");
  if (asked && asked !== kind) throw new Error(`${name}: not in ${asked === "z" ? "gzip" : asked} format`);
  if (kind && !asked && name === "-") throw new Error("Archive is compressed. Use its option, such as -z");
  if (kind === "zstd") return zstdDecompressSync(data, { maxOutputLength: call.context.limits.maxStringLength });
  return kind ? gunzipped(call, data) : data;
}

async function write(call: Call, name: string, mode: string, level: number): Promise<void> {
  const { options, tree } = call;
  const { operands, last } = await operandsOf(call);
  if (mode === "c" && operands.length === 0 && !options.has("T"))
    throw new Error("Cowardly refusing to create an empty archive");
  const kind = compressionFor(call, name);
  if (kind && mode !== "c") throw new Error("Cannot update compressed archives");
  const isKept = mode !== "c" && (await look(call, name));
  const old = isKept ? [...unpack(await readArchive(call, name, false))] : [];
  if (name !== "-" && !isKept) await writeWhole(call, name, Buffer.of());
  const list = lister(call, level, (line) => (name === "-" ? call.warn(line) : call.print(line)));
  const held = new Map(mode === "u" ? old.map((member) => [member.name, member.mtime]) : []);
  const archive = name === "-" ? undefined : await look(call, name);
  const { members, sources } = await collect(call, operands, { archive, held, list });
  const data = await compressed(pack([...old, ...members]), kind);
  await writeWhole(call, name === "-" ? "/dev/stdout" : name, data);
  for (const glob of last.excluded.slice(operands.at(-1)?.excluded.length ?? Infinity))
    call.fail(`--exclude '${glob}' has no effect, since it comes after the names`);
  for (const source of options.has("remove-files") ? sources.reverse() : [])
    await call.attempt(`${source}: Cannot remove`, () => tree.rm(call.path(source)));
}

async function compare(call: Call, { name, type, mode, mtime, data }: Member, folder: string): Promise<void> {
  const path = `${folder}/${name}`;
  const stat = await look(call, path, false);
  const differs = (how: string): void => {
    call.print(`${name}: ${how}\n`);
    call.exitCode ||= 1;
  };
  if (!stat) return call.fail(`${name}: Warning: Cannot stat: No such file or directory`, call.exitCode || 1);
  if (type === "hardlink" || (type === "symlink" && stat.type === type)) return;
  if (stat.type !== type) return differs("File type differs");
  if (stat.mode !== mode) differs("Mode differs");
  if (type !== "file") return;
  if (Math.floor(stat.mtime.getTime() / 1000) !== Math.floor(mtime)) differs("Mod time differs");
  if (stat.size !== data.length) differs("Size differs");
  else if (!(await readWhole(call, path)).equals(data)) differs("Contents differ");
}

async function read(call: Call, name: string, mode: string, level: number): Promise<void> {
  const { options } = call;
  const { operands, last } = await operandsOf(call);
  const archive = await readArchive(call, name, mode !== "delete");
  if (mode === "delete") {
    const members = [...unpack(archive)];
    const gone = new Set(
      operands.length > 0 ? Array.from(selected(call, members, operands, last), ([one]) => one) : [],
    );
    return writeWhole(call, name === "-" ? "/dev/stdout" : name, pack(members.filter((member) => !gone.has(member))));
  }
  const isPrinted = mode === "x" && options.has("O");
  const list = lister(call, level, (line) => (isPrinted ? call.warn(line) : call.print(line)));
  const extraction = new Extraction(call);
  try {
    for (const [member, folder] of selected(call, unpack(archive), operands, last)) {
      if (mode !== "t") await call.tree.stat(`${call.path(folder)}/`);
      const target = mode === "x" ? extraction.nameOf(member.name) : member.name;
      if (target === undefined) continue;
      list(member);
      if (isPrinted) call.write(member.data);
      else if (mode === "d") await compare(call, member, folder);
      else if (mode === "x") await call.attempt(`${target}: Cannot open`, () => extraction.add(member, target, folder));
    }
  } finally {
    await extraction.finish();
  }
}

/** just-bash's `tar` archives what a link leads to, forgets modes without `-p`, and lists on stderr. */
export const tar: Tool = {
  name: "tar",
  failure: 2,
  loadsLibrary: true,
  options: OPTIONS,
  prepare: inOrder,
  async run(call) {
    const { options } = call;
    const [mode, ...others] = new Set(options.all("c", "x", "t", "r", "u", "d", "delete").map(({ name }) => name));
    if (!mode || others.length > 0) throw new Error("You must specify one of the options -c, -x, -t, -r, -u and -d");
    const name = options.value("f") ?? "-";
    if (await isForeign(call, name, mode)) return runForeign(call);
    const format = options.value("H") ?? "gnu";
    if (format !== "gnu") call.warn(`tar: ${new Refusal(`--format=${format}`, "GNU's format is used").message}\n`);
    const level = options.values("v").length + Number(mode === "t");
    await (/^[cru]$/.test(mode) ? write : read)(call, name, mode, level);
    if (call.exitCode === 2) call.fail("Exiting with failure status due to previous errors");
  },
};
