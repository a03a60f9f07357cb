import { posix } from "node:path";
import { globMatcher } from "../../../regex/glob.ts";
import { unlessPathError } from "../../../vfs/errors.ts";
import type { FileStatus } from "../../../vfs/vfs.ts";
import { Refusal } from "../../workarounds/notices.ts";
import { bytesToText } from "../../workarounds/raw-bytes.ts";
import type { Call, Tool } from "../call.ts";
import { checkSize, isSameFile, lastName, look, readWhole, succeeds, writeWhole } from "./paths.ts";
import { TYPE_BITS } from "./status.ts";
import { walk } from "./walk.ts";
import { packZip, percentSaved, STORED, unpackZip, type ZipMember, zipMember } from "./zip-format.ts";

const NOTHING_TO_DO = 12;
const UNREADABLE = 18;

/** Each of `options` takes all the patterns that follow it. */
export function withLists(options: string[], args: string[]): string[] {
  let open: string | undefined;
  return args.flatMap((arg) => {
    if (arg.startsWith("-")) open = options.find((option) => option === arg);
    return open ? (arg === open ? [] : [open, arg]) : arg;
  });
}

/** Undefined without any glob. */
export function anyOf(globs: string[]): ((name: string) => boolean) | undefined {
  return globs.length > 0 ? globMatcher(globs, "name") : undefined;
}

/** One run of `zip`, which has its errors on stdout too. */
class Zipping {
  readonly members: Map<string, ZipMember>;
  readonly sources: string[] = [];
  changes = 0;
  readonly #call: Call;
  readonly #isQuiet: boolean;

  constructor(call: Call, members: ZipMember[], isQuiet: boolean) {
    this.#call = call;
    this.#isQuiet = isQuiet;
    this.members = new Map(members.map((member) => [member.name, member]));
  }

  say(line: string): void {
    if (!this.#isQuiet) this.#call.print(`${line}\n`);
  }

  remove(globs: string[]): void {
    const names = [...this.members.keys()];
    for (const glob of globs.filter((one) => !names.some(globMatcher([one], "name") as (name: string) => boolean)))
      this.say(`\tzip warning: name not matched: ${glob}`);
    for (const name of names.filter(anyOf(globs) ?? (() => false))) {
      this.members.delete(name);
      this.changes++;
      this.say(`deleting: ${name}`);
    }
  }

  async add(operands: string[], archive: string): Promise<void> {
    const call = this.#call;
    const { options } = call;
    const [isExcluded, isIncluded] = ["x", "i"].map((option) =>
      anyOf(options.values(option).map((glob) => glob.replace(/^(?:\.?\/)+/, ""))),
    );
    const [itself, links] = [await look(call, archive), options.has("y") ? "P" : "L"] as const;
    const found = new Map<string, Parameters<Zipping["put"]>>();
    const admits = async (name: string): Promise<boolean> => (await look(call, name, links === "L")) !== undefined;
    for (const operand of operands) {
      if (!(await admits(operand))) this.say(`\tzip warning: name not matched: ${operand}`);
      else {
        for await (const { name, stat } of walk(call, operand, {
          links,
          enters: () => options.has("r"),
          isQuiet: true,
        })) {
          const isFolder = stat.type === "directory";
          const whole = name.replace(/\/*$/, isFolder ? "/" : "").replace(/^(?:\.?\/)+/, "");
          const stored = options.has("j") ? lastName(whole) : whole;
          if (!whole || (isFolder && options.has("j", "D")) || isSameFile(stat, itself)) continue;
          if (isExcluded?.(whole) || isIncluded?.(whole) === false) continue;
          if (!isSameFile(stat, found.get(stored)?.[2] ?? stat))
            throw new Error(`cannot repeat names in zip file: ${stored}`);
          found.set(stored, [stored, name, stat]);
        }
      }
    }
    checkSize(
      call,
      [...found.values()].reduce((sum, [, , { size }]) => sum + size, 0),
    );
    const names = new Set([...[...this.members.keys()].filter((name) => found.has(name)), ...found.keys()]);
    for (const name of names) await this.put(...(found.get(name) as Parameters<Zipping["put"]>));
  }

  async put(name: string, source: string, stat: FileStatus): Promise<void> {
    const call = this.#call;
    const { options, tree } = call;
    const [path, old] = [call.path(source), this.members.get(name)];
    if (options.has("u", "f") && (old ? stat.mtime.getTime() < old.time.getTime() + 1000 : options.has("f"))) return;
    let data: Uint8Array | undefined = Buffer.from(stat.type === "symlink" ? await tree.readlink(path) : "");
    if (stat.type === "file") data = await unlessPathError(tree.readFile(path));
    if (!data) return call.fail(`could not open for reading: ${source}`, UNREADABLE);
    const level = /\.(?:zip|Z)$/.test(name) ? 0 : Number(options.last(..."0123456789") ?? 6);
    const member = await zipMember(name, TYPE_BITS[stat.type] | stat.mode, stat.mtime, data, level);
    this.members.set(name, member);
    this.sources.push(path);
    this.changes++;
    const how = `${member.method === STORED ? "stored" : "deflated"} ${percentSaved(member.size, member.packed.length)}%`;
    this.say(`${!old ? "  adding" : options.has("f") ? "freshening" : "updating"}: ${name} (${how})`);
  }
}

export const zip: Tool = {
  name: "zip",
  failure: 16,
  loadsLibrary: true,
  options: `r|recurse-paths q|quiet j|junk-paths y|symlinks D|no-dir-entries d|delete u|update f|freshen m|move @
    x|exclude= i|include= sf|show-files X g|grow 0 1 2 3 4 5 6 7 8 9`,
  prepare: (args) => withLists(["-x", "-i"], args).map((arg) => (arg === "-sf" ? "--show-files" : arg)),
  async run(call) {
    const { options } = call;
    const [given, ...operands] = call.operands;
    if (given === undefined || operands.includes("-"))
      throw new Refusal("zip as a filter", "name the files, or use gzip");
    if (options.has("@")) operands.push(...(await call.readLines("\n", ["-"])).map(bytesToText));
    const archive = given === "-" ? "/dev/stdout" : posix.extname(given) ? given : `${given}.zip`;
    const old = given !== "-" && (await look(call, archive)) ? unpackZip(await readWhole(call, archive)) : [];
    if (!old) return call.fail(`Zip file structure invalid (${archive})`, 3);
    if (options.has("sf")) {
      if (operands.length > 0) throw new Refusal("-sf with names");
      const total = old.reduce((sum, { size }) => sum + size, 0);
      const lines = old.map(({ name }) => `  ${name}\n`).join("");
      return call.print(`Archive contains:\n${lines}Total ${old.length} entries (${total} bytes)\n`);
    }
    const zipping = new Zipping(call, old, options.has("q") || given === "-");
    if (options.has("d")) zipping.remove(operands);
    else
      await zipping.add(
        operands.length === 0 && options.has("u", "f") ? old.map(({ name }) => name) : operands,
        archive,
      );
    if (zipping.changes === 0) {
      const hint =
        options.has("r") && operands.length > 0
          ? `try: zip ${call.args.slice(0, call.args.indexOf(given) + 1).join(" ")} . -i ${operands.join(" ")}`
          : archive;
      if (!options.has("u", "f")) call.print(`\nzip error: Nothing to do! (${hint})\n`);
      call.exitCode ||= NOTHING_TO_DO;
      return;
    }
    const write = (): Promise<void> => writeWhole(call, archive, packZip([...zipping.members.values()]));
    if (!(await succeeds(call, `Could not create output file (${archive})`, write))) return call.fail("I/O error", 15);
    for (const path of options.has("m") ? zipping.sources.reverse() : []) await unlessPathError(call.tree.rm(path));
  },
};
