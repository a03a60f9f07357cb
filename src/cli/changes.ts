import { posix } from "node:path";
import { type Command, Option } from "commander";
import { logCaught } from "../debug.ts";
import { StaleReference } from "../errors.ts";
import type { S3CachedFs } from "../index.ts";
import { isWithin } from "../paths.ts";
import {
  type Change,
  DEFAULT_PATH,
  type FilePatch,
  type FileStat,
  type Patch,
  type Revision,
  workspaceOf,
} from "../workspace/index.ts";
import { collect, parseWorkspacePath } from "./arguments.ts";
import { count, paint, print, tell, visible, write } from "./output.ts";
import { describeStat } from "./stat.ts";

/** How `diff`, `show` and `log` print changes. */
export interface ChangeOptions {
  nameStatus?: boolean;
  nameOnly?: boolean;
  stat?: boolean;
  patch?: boolean;
  path?: string;
  exclude?: string[];
  ignored?: boolean;
  relative?: boolean;
}

/** What changed between two revisions, at or under some paths. */
export class Changes {
  readonly #fs: S3CachedFs;
  readonly #ends: [Revision, Revision];
  readonly #paths: string[];
  readonly #options: ChangeOptions & { path: string };
  readonly #unreadable = new Set<FilePatch>();

  constructor(fs: S3CachedFs, ends: [Revision, Revision], paths: string[], options: ChangeOptions) {
    this.#fs = fs;
    this.#ends = ends;
    this.#paths = paths;
    this.#options = { ...options, path: options.path ?? (options.relative ? DEFAULT_PATH : "/") };
  }

  /** With `--stat`, the entries of the files that a patch holds have their counts of lines. */
  async toJson(): Promise<object[]> {
    const stats = this.#options.stat ? await this.#stats(await this.#patch()) : [];
    const byPath = new Map(Array.from(stats, ([{ path }, stat]) => [path, stat]));
    const changes = await this.#changes();
    return changes.map((change, index) => {
      // A file that has become a symlink is listed twice.
      const isCounted =
        change.type !== "directory" &&
        (changes[index + 1]?.path !== change.path || changes[index + 1]?.type === "directory");
      return { ...this.#named(change), ...(isCounted && byPath.get(change.path)) };
    });
  }

  async print(): Promise<void> {
    const { nameStatus, nameOnly, stat, patch: withPatch } = this.#options;
    if (nameStatus || nameOnly) {
      const lines = (await this.#changes()).map((change) =>
        (nameStatus ? describeChange : nameOf)(this.#named(change)),
      );
      return lines.length > 0 ? print(lines.join("\n")) : undefined;
    }
    const patch = await this.#patch();
    const lines = stat ? describeStat(await this.#stats(patch)) : [];
    if (lines.length > 0) await print(lines.join("\n") + (withPatch ? "\n" : ""));
    if (!stat || withPatch) await this.#printPatch(patch);
    const { git, ignored } = patch.omitted;
    if (git > 0) tell(`Left out ${count(git, "change")} in .git, which git refuses to patch; see --name-status.`);
    if (ignored > 0) tell(`Left out ${count(ignored, "ignored file")}; --ignored shows what git ignores.`);
    if (patch.files.length + git + ignored === 0 && (await this.#changes()).length > 0)
      tell("Only folders, times or permissions changed, which a patch cannot hold; see --name-status.");
  }

  async #changes(): Promise<Change[]> {
    const { path, exclude, relative } = this.#options;
    return (await this.#fs.diff(...this.#ends, { path, exclude })).filter(
      (change) =>
        !(relative && change.path === path && change.type === "directory") &&
        (this.#paths.length === 0 || this.#paths.some((one) => isWithin(change.path, one))),
    );
  }

  #named(change: Change): Change {
    const { path, relative } = this.#options;
    if (!relative || !isWithin(change.path, path)) return change;
    return { ...change, path: posix.relative(path, change.path) || posix.basename(path) };
  }

  #patch(): Promise<Patch> {
    const { path, exclude, ignored, relative } = this.#options;
    return workspaceOf(this.#fs).patch(...this.#ends, {
      path,
      exclude,
      ignored,
      hasFullNames: !relative,
      paths: this.#paths,
    });
  }

  async #stats({ files }: Patch): Promise<Map<FilePatch, FileStat>> {
    const stats = new Map<FilePatch, FileStat>();
    for (const file of files) await this.#ifReadable(file, async () => stats.set(file, await file.stat()));
    return stats;
  }

  async #printPatch({ files }: Patch): Promise<void> {
    const forPerson = process.stdout.isTTY === true;
    for (const file of files) {
      await this.#ifReadable(file, async () => {
        for await (const text of file.text(forPerson ? "named" : "encoded"))
          await write(forPerson ? decorate(text) : text);
      });
    }
  }

  /** A file whose object has changed or gone is named, and left out. */
  async #ifReadable(file: FilePatch, work: () => Promise<unknown>): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (!(error instanceof StaleReference)) throw error;
      logCaught(error);
      if (!this.#unreadable.has(file)) tell(`s3cfs: ${error.message}`);
      this.#unreadable.add(file);
      process.exitCode = 1;
    }
  }
}

export function declareFormats(command: Command): Command {
  return command
    .option("--stat", "count the changed lines of each file")
    .addOption(new Option("--name-status", "list the changed paths, each after A, M or D").conflicts(["stat", "patch"]))
    .addOption(new Option("--name-only", "list the changed paths").conflicts(["stat", "patch", "nameStatus"]))
    .option("-p, --patch", "print the patch, also with --stat")
    .option("--ignored", "also patch and count the files that git ignores");
}

export function declareExclude(command: Command): Command {
  return command.option("--exclude <glob>", `leave out what matches, from ${DEFAULT_PATH}; may be repeated`, collect);
}

export function declarePathAndExclude(command: Command): Command {
  return declareExclude(command).option("--path <path>", "only changes at or under this path", parseWorkspacePath);
}

export function declareScope(command: Command): Command {
  return declarePathAndExclude(command).option(
    "--relative",
    `only changes under the folder --path (default: ${DEFAULT_PATH}), named from there`,
  );
}

export function describeChange(change: Change): string {
  const letters = { added: paint("green", "A"), modified: paint("yellow", "M"), deleted: paint("red", "D") };
  return `${letters[change.kind]}\t${nameOf(change)}`;
}

function nameOf({ type, path }: Change): string {
  return `${visible(path)}${type === "directory" && path !== "/" ? "/" : ""}`;
}

/** `text` is one file's patch. */
function decorate(text: string): string {
  let inHunks = false;
  const lines = text.split("\n").map((raw) => {
    const line = visible(raw, "\t");
    inHunks ||= line.startsWith("@@");
    if (line === "") return line;
    if (!inHunks) return paint("bold", line);
    const colour = ({ "@": "cyan", "+": "green", "-": "red" } as const)[line.charAt(0)];
    return colour ? paint(colour, line) : line;
  });
  return lines.join("\n");
}
