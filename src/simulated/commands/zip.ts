import { posix } from "node:path";
import type { Zippable } from "fflate";
import { globMatcher } from "../../regex/glob.ts";
import { Refusal } from "../workarounds/notices.ts";
import { fromBuffer, toBuffer } from "../workarounds/raw-bytes.ts";
import { type Call, inside, type Tool } from "./call.ts";
import { strftime } from "./dates.ts";
import { walk } from "./walk.ts";

/** `-x` takes all the patterns that follow it. */
function withExclusions(args: string[]): string[] {
  let excludes = false;
  return args.flatMap((arg) => {
    if (arg.startsWith("-")) excludes = arg === "-x";
    return excludes ? (arg === "-x" ? [] : ["-x", arg]) : arg;
  });
}

function isExcluded({ options }: Call, name: string): boolean {
  return options.values("x").some((pattern) => globMatcher([pattern], "name")(name));
}

export const zip: Tool = {
  name: "zip",
  loadsLibrary: true,
  options: "r|recurse-paths q|quiet j|junk-paths x|exclude= X 0 1 2 3 4 5 6 7 8 9",
  prepare: withExclusions,
  async run(call) {
    const { zipSync } = await import("fflate");
    const { options } = call;
    const [given = "", ...operands] = call.operands;
    const archive = posix.extname(given) ? given : `${given}.zip`;
    if (await call.stat(archive)) throw new Refusal("adding to an archive", "remove it first");
    const entries: Zippable = Object.create(null);
    for (const operand of operands) {
      for await (const { name, stat } of walk(call, operand, () => options.has("r"))) {
        const stored = (
          options.has("j") ? posix.basename(name) : posix.join(name, stat.isDirectory ? "/" : "")
        ).replace(/^(?:\.{0,2}\/)+/, "");
        if (!stored || isExcluded(call, stored) || (stat.isDirectory && options.has("j"))) continue;
        const mtime = new Date(Math.max(stat.mtime.getTime(), Date.UTC(1980, 0, 2)));
        const attrs = ((stat.isDirectory ? 0o40000 : 0o100000) | (stat.mode & 0o777)) * 2 ** 16;
        entries[stored] = [
          stat.isDirectory ? new Uint8Array() : toBuffer(await call.read(name)),
          { mtime, os: 3, attrs, level: options.has("0") ? 0 : 6 },
        ];
        if (!options.has("q")) call.print(`  adding: ${stored}\n`);
      }
    }
    if (Object.keys(entries).length === 0) return call.fail("Nothing to do!", 12);
    await call.save(archive, fromBuffer(zipSync(entries)));
  },
};

interface Member {
  name: string;
  size: number;
  mode: number;
  time: Date;
}

/** What fflate does not tell of each member: its mode and time, from the central directory. */
function detailsOf(data: Buffer): Omit<Member, "name" | "size">[] {
  const details = [];
  let at = data.readUInt32LE(data.lastIndexOf("PK\x05\x06", undefined, "latin1") + 16);
  for (
    ;
    at + 46 <= data.length && data.readUInt32LE(at) === 0x02014b50;
    at += 46 + data.readUInt16LE(at + 28) + data.readUInt16LE(at + 30) + data.readUInt16LE(at + 32)
  ) {
    if (data.readUInt16LE(at + 8) & 1) throw new Refusal("an encrypted archive");
    const [time, day] = [data.readUInt16LE(at + 12), data.readUInt16LE(at + 14)];
    const stamp = Date.UTC(1980 + (day >> 9), ((day >> 5) & 15) - 1, day & 31, time >> 11, (time >> 5) & 63);
    details.push({ mode: data[at + 5] === 3 ? data.readUInt16LE(at + 40) : 0, time: new Date(stamp) });
  }
  return details;
}

function list(call: Call, members: Member[]): void {
  const total = members.reduce((sum, { size }) => sum + size, 0);
  call.print("  Length      Date    Time    Name\n---------  ---------- -----   ----\n");
  for (const { name, size, time } of members)
    call.print(`${String(size).padStart(9)}  ${strftime("%F %R", time)}   ${name}\n`);
  call.print(
    `---------                     -------\n${String(total).padStart(9)}                     ${members.length} file${members.length === 1 ? "" : "s"}\n`,
  );
}

async function extract(call: Call, { name, mode }: Member, content: Uint8Array): Promise<void> {
  const { options, fs } = call;
  if (name.split("/").includes("..") || (mode & 0o170000) === 0o120000)
    return call.fail(`skipping ${name}: a link, or a path with .., is not supported in this simulated shell`);
  const relative = options.has("j") ? posix.basename(name) : name.replace(/^\/+/, "");
  const target = options.has("d") ? inside(options.value("d") ?? "", relative) : relative;
  const exists = await call.stat(target, false);
  if (name.endsWith("/") ? exists || options.has("j") : exists && options.has("n")) return;
  if (exists && !options.has("o")) return call.fail(`${target} exists; use -o to replace it`);
  if (exists?.isSymbolicLink) await fs.rm(call.path(target));
  await (name.endsWith("/")
    ? fs.mkdir(call.path(target), { recursive: true })
    : fs.writeFile(call.path(target), content));
  if (mode & 0o777) await fs.chmod(call.path(target), mode & 0o777);
  if (!options.has("q")) call.print(`${name.endsWith("/") ? "   creating" : "  inflating"}: ${target}\n`);
}

export const unzip: Tool = {
  name: "unzip",
  failure: 9,
  loadsLibrary: true,
  options: "l p q o n j d= x= Z 1",
  prepare: withExclusions,
  async run(call) {
    const { unzipSync } = await import("fflate");
    const { options, context } = call;
    const [given = "", ...wanted] = call.operands;
    if (options.has("Z") !== options.has("1")) throw new Refusal("-Z without -1", "use -l");
    const archive = (await call.stat(given))?.isFile ? given : `${given}.zip`;
    const bytes = await call.attempt(`cannot find or open ${given}`, () => call.read(archive));
    if (bytes === undefined) return;
    if (!bytes.includes("PK\x05\x06")) throw new Error(`${archive} is not a zip archive`);
    const data = toBuffer(bytes);
    const details = detailsOf(data);
    const members: Member[] = [];
    let total = 0;
    const contents = unzipSync(data, {
      filter({ name, originalSize: size }) {
        const detail = details.shift() ?? { mode: 0, time: new Date(0) };
        if (
          isExcluded(call, name) ||
          (wanted.length > 0 && !wanted.some((pattern) => globMatcher([pattern], "name")(name)))
        )
          return false;
        members.push({ name, size, ...detail });
        total += options.has("l", "Z") ? 0 : size;
        if (total > context.limits.maxStringLength)
          throw new RangeError(`size limit exceeded (${context.limits.maxStringLength} bytes)`);
        return !options.has("l", "Z");
      },
    });
    if (!options.has("q", "p", "Z")) call.print(`Archive:  ${archive}\n`);
    if (members.length === 0 && wanted.length > 0) return call.fail(`filename not matched: ${wanted.join(" ")}`, 11);
    if (options.has("l")) return list(call, members);
    for (const member of members) {
      const content = contents[member.name] ?? new Uint8Array();
      if (options.has("Z")) call.print(`${member.name}\n`);
      else if (options.has("p")) call.write(fromBuffer(content));
      else await call.attempt(member.name, () => extract(call, member, content));
    }
  },
};
