import { crc32, gunzipSync } from "node:zlib";
import { logCaught } from "../../../debug.ts";
import type { FileStatus } from "../../../vfs/vfs.ts";
import { type Call, inside, type Tool } from "../call.ts";
import { deflated } from "./deflate.ts";
import { folderName, isStream, lastName, look, readWhole, statusOf } from "./paths.ts";

const HAS_NAME = 8;
const UNIX = 3;
const LIST_HEAD = "         compressed        uncompressed  ratio uncompressed_name\n";

export function isGzip(data: Uint8Array): boolean {
  return data[0] === 0x1f && data[1] === 0x8b;
}

/** zlib's own header has no room for the name and time of the file. */
export async function gzipped(data: Uint8Array, level = 6, name?: string, time?: Date): Promise<Buffer> {
  const head = Buffer.of(0x1f, 0x8b, 8, name ? HAS_NAME : 0, 0, 0, 0, 0, level === 9 ? 2 : level === 1 ? 4 : 0, UNIX);
  head.writeUInt32LE(Math.floor((time?.getTime() ?? 0) / 1000) >>> 0, 4);
  const tail = Buffer.alloc(8);
  tail.writeUInt32LE(crc32(data));
  tail.writeUInt32LE(data.length >>> 0, 4);
  return Buffer.concat([head, Buffer.from(name ? `${name}\0` : ""), await deflated(data, level), tail]);
}

/** Throws a `RangeError` if the result would be larger than a command may hold. */
export function gunzipped({ context }: Call, data: Uint8Array): Buffer {
  return gunzipSync(data, { maxOutputLength: context.limits.maxStringLength });
}

function storedName(packed: Buffer): string {
  return packed[3] === HAS_NAME ? packed.toString("utf8", 10, packed.indexOf(0, 10)) : "";
}

/** The bytes of the header and the trailer. */
function overhead(packed: Buffer): number {
  return 18 + (packed[3] === HAS_NAME ? packed.indexOf(0, 10) - 9 : 0);
}

function ratio(packed: number, plain: number): string {
  return `${(plain === 0 ? 0 : (100 * (plain - packed)) / plain).toFixed(1).padStart(5)}%`;
}

/** One run of `gzip`. */
class Gzip {
  readonly #call: Call;
  readonly #unpacks: boolean;
  readonly #writesFiles: boolean;
  readonly #suffix: string;
  readonly #listed = { files: 0, packed: 0, plain: 0, overhead: 0 };

  constructor(call: Call) {
    this.#call = call;
    this.#unpacks = call.options.has("d", "t", "l");
    this.#writesFiles = !call.options.has("c", "t", "l");
    this.#suffix = call.options.value("S") ?? ".gz";
  }

  async run(): Promise<void> {
    const call = this.#call;
    for (const name of call.inputs) await call.attempt(name, () => this.#treat(name));
    const { files, packed, plain, overhead } = this.#listed;
    if (files > 1 && !call.options.has("q")) this.#printRow(packed, plain, overhead, "(totals)");
  }

  #printRow(packed: number, plain: number, extra: number, name: string): void {
    const sizes = [packed, plain].map((size) => String(size).padStart(19)).join(" ");
    this.#call.print(`${sizes} ${ratio(packed - extra, plain)} ${name}\n`);
  }

  #ignore(message: string): void {
    if (!this.#call.options.has("q")) this.#call.warn(`gzip: ${message}\n`);
    this.#call.exitCode ||= 2;
  }

  /** Undefined if `name` has no suffix of a compressed file. */
  #plainName(name: string): string | undefined {
    if (/[^/]\.t[ga]z$/i.test(name)) return `${name.slice(0, -4)}.tar`;
    const suffix = [this.#suffix, ".gz", ".z", "-gz", "-z", "_z"].find((end) => name.toLowerCase().endsWith(end));
    return suffix && lastName(name).length > suffix.length ? name.slice(0, -suffix.length) : undefined;
  }

  async #treat(given: string, isFound = false): Promise<void> {
    const call = this.#call;
    const { options, tree } = call;
    if (given === "-" || (isStream(call, given) && !this.#writesFiles)) return this.#convert(given, undefined);
    const lacksSuffix = this.#unpacks && !this.#plainName(given) && !(await look(call, given, false));
    const name = lacksSuffix ? given + this.#suffix : given;
    const isForced = options.has("f");
    const stat = await statusOf(call, call.path(name), isForced || !this.#writesFiles);
    if (stat.type === "symlink") return call.fail(`${name}: Too many levels of symbolic links`);
    if (!(await tree.access(call.path(name), "r"))) return call.fail(`${name}: Permission denied`);
    if (stat.type === "directory") {
      if (!options.has("r")) return this.#ignore(`${name} is a directory -- ignored`);
      for (const entry of await tree.readdir(call.path(name)))
        await call.attempt(inside(name, entry.name), () => this.#treat(inside(name, entry.name), true));
      return;
    }
    const plainName = this.#plainName(name);
    if (!this.#writesFiles)
      return isFound && !plainName && options.has("t", "l") ? undefined : this.#convert(name, stat);
    if (stat.nlink > 1 && !isForced) return this.#ignore(`${name} has ${stat.nlink - 1} other link -- file ignored`);
    if (this.#unpacks && !plainName)
      return options.has("r", "q") && !options.has("v")
        ? undefined
        : this.#ignore(`${name}: unknown suffix -- ignored`);
    if (this.#unpacks || !plainName || isForced)
      return this.#convert(name, stat, this.#unpacks ? plainName : name + this.#suffix);
    if (!options.has("r", "q"))
      call.warn(`gzip: ${name} already has ${name.slice(plainName.length)} suffix -- unchanged\n`);
  }

  #unpacked(name: string, packed: Buffer, mayPass: boolean): Buffer | undefined {
    const call = this.#call;
    if (!isGzip(packed)) {
      if (mayPass) return packed;
      call.warn(`\ngzip: ${name}: ${packed.length < 2 ? "unexpected end of file" : "not in gzip format"}\n`);
      call.exitCode = 1;
      return undefined;
    }
    try {
      return gunzipped(call, packed);
    } catch (error) {
      if (error instanceof RangeError) throw error;
      logCaught(error);
      return void call.fail(`${name}: invalid compressed data: ${(error as Error).message}`);
    }
  }

  async #convert(name: string, stat: FileStatus | undefined, given?: string): Promise<void> {
    const call = this.#call;
    const { options, tree } = call;
    const input = await readWhole(call, name);
    const level = Number(options.last(..."123456789") ?? 6);
    const named = options.last("n", "N") === "n" ? undefined : stat;
    const output = this.#unpacks
      ? this.#unpacked(name === "-" ? "stdin" : name, input, options.has("f") && given === undefined)
      : await gzipped(input, level, named && lastName(name), named?.mtime);
    if (!output) return;
    const [packed, plain] = this.#unpacks ? [input, output] : [output, input];
    if (options.has("l")) {
      const listed = this.#listed;
      if (listed.files++ === 0 && !options.has("q")) call.print(LIST_HEAD);
      Object.assign(listed, { packed: listed.packed + packed.length, plain: listed.plain + plain.length });
      listed.overhead = overhead(packed);
      return this.#printRow(
        packed.length,
        plain.length,
        listed.overhead,
        stat ? (this.#plainName(name) ?? name) : "stdout",
      );
    }
    if (options.has("t")) return options.has("v") ? call.warn(`${name}:\t OK\n`) : undefined;
    if (given === undefined || !stat) {
      call.write(output);
      return call.drain();
    }
    const restores = this.#unpacks && options.last("n", "N") === "N" && storedName(packed);
    const target = restores ? inside(folderName(name), lastName(restores)) : given;
    const path = call.path(target);
    if (await tree.lookup(path)) {
      if (!options.has("f")) return this.#ignore(`${target} already exists;\tnot overwritten`);
      if ((await tree.lookup(path))?.type === "directory") return call.fail(`${target}: Is a directory`);
      await tree.rm(path);
    }
    const time = restores && packed.readUInt32LE(4) > 0 ? new Date(packed.readUInt32LE(4) * 1000) : stat.mtime;
    await tree.writeFile(path, output);
    await tree.chmod(path, stat.mode);
    await tree.utimes(path, time, time);
    if (!options.has("k")) await tree.rm(call.path(name));
    const saved = ratio(packed.length - overhead(packed), plain.length);
    if (options.has("v"))
      call.warn(`${name}:\t${saved} -- ${options.has("k") ? "created" : "replaced with"} ${target}\n`);
  }
}

/** just-bash's `gzip` forgets modes and times, replaces links, and has other exit codes. */
function gzipAs(name: string, implied: string[]): Tool {
  return {
    name,
    options: `c|stdout|to-stdout d|decompress|uncompress f|force k|keep l|list n|no-name N|name q|quiet r|recursive
      S|suffix= t|test v|verbose 1|fast 2 3 4 5 6 7 8 9|best rsyncable`,
    loadsLibrary: true,
    prepare: (args) => [...implied, ...args],
    run: (call) => new Gzip(call).run(),
  };
}

export const gzip: Tool = gzipAs("gzip", []);
export const gunzip: Tool = gzipAs("gunzip", ["-d"]);
export const zcat: Tool = gzipAs("zcat", ["-dc"]);
