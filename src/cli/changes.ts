import { type Command, Option } from "commander";
import type { S3CachedFs } from "../index.ts";
import { isWithin } from "../paths.ts";
import { type Change, DEFAULT_PATH, type Revision } from "../workspace/index.ts";
import { parseWorkspacePath } from "./arguments.ts";
import { count, paint, print, tell, visible, write } from "./output.ts";
import { isGitMetadata, type PatchOptions, patchOf } from "./patch/patch.ts";
import { describeStat, statOf } from "./patch/stat.ts";
import type { Session } from "./session.ts";

/** How `diff`, `show` and `log` print changes. */
export interface ChangeOptions {
  nameStatus?: boolean;
  nameOnly?: boolean;
  stat?: boolean;
  patch?: boolean;
  path?: string;
  relative?: boolean;
}

/** What changed between two revisions, at or under some paths. */
export class Changes {
  readonly #session: Session;
  readonly #ends: [Revision, Revision];
  readonly #options: ChangeOptions;
  readonly #base: string;
  readonly #unreadable = new Set<Change>();
  #changes: Change[] = [];

  private constructor(session: Session, ends: [Revision, Revision], options: ChangeOptions, base: string) {
    this.#session = session;
    this.#ends = ends;
    this.#options = options;
    this.#base = base;
  }

  static async between(
    session: Session,
    fs: S3CachedFs,
    ends: [Revision, Revision],
    paths: string[],
    options: ChangeOptions,
  ): Promise<Changes> {
    const { relative, path = relative ? DEFAULT_PATH : "/" } = options;
    const found = new Changes(session, ends, options, relative && path !== "/" ? `${path}/` : "/");
    found.#changes = (await fs.diff(...ends)).filter(
      (change) =>
        isWithin(change.path, path) &&
        change.path.startsWith(found.#base) &&
        (paths.length === 0 || paths.some((one) => isWithin(change.path, one))),
    );
    return found;
  }

  /** With `--stat`, the files' entries have their counts of lines. */
  async toJson(): Promise<object[]> {
    if (!this.#options.stat) return this.#listed;
    const stats = await this.#withContents((contents) => statOf(this.#changes, contents));
    return this.#listed.map((change, index) => ({ ...change, ...stats.get(this.#changes[index] as Change) }));
  }

  async print(): Promise<void> {
    const { nameStatus, nameOnly, stat, patch } = this.#options;
    if (this.#changes.length === 0) return;
    if (nameStatus || nameOnly) return print(this.#listed.map(nameStatus ? describeChange : nameOf).join("\n"));
    await this.#withContents(async (contents) => {
      const lines = stat ? describeStat(await statOf(this.#changes, contents), contents.nameOf) : [];
      if (lines.length > 0) await print(lines.join("\n") + (patch ? "\n" : ""));
      if (!stat || patch) await this.#printPatch(contents);
      else if (lines.length === 0 && this.#unreadable.size === 0) tell(NOTHING_TO_PATCH);
    });
  }

  get #listed(): Change[] {
    if (!this.#options.relative) return this.#changes;
    return this.#changes.map((change) => ({ ...change, path: change.path.slice(this.#base.length) }));
  }

  async #withContents<T>(work: (contents: PatchOptions) => Promise<T>): Promise<T> {
    const [from, to] = this.#ends;
    const before = await this.#session.openReadonly(from);
    const after = await this.#session.openReadonly(to);
    const nameOf = (change: Change): string => change.path.slice(this.#base.length);
    const onUnreadable: PatchOptions["onUnreadable"] = (change, { message }) => {
      if (!this.#unreadable.has(change)) tell(`s3cfs: ${message}`);
      this.#unreadable.add(change);
      process.exitCode = 1;
    };
    const contents = { before, after, nameOf, onUnreadable, binary: process.stdout.isTTY !== true };
    return work(contents).finally(() => Promise.all([before.close(), after.close()]));
  }

  async #printPatch(contents: PatchOptions): Promise<void> {
    const forPerson = !contents.binary;
    const patched = this.#changes.filter((change) => forPerson || !isGitMetadata(contents.nameOf(change)));
    let empty = true;
    for await (const text of patchOf(patched, contents)) {
      empty = false;
      await write(forPerson ? decorate(text) : text);
    }
    const omitted = this.#changes.length - patched.length;
    if (omitted > 0)
      tell(`Left out ${count(omitted, "change")} in .git, which git refuses to patch; see --name-status.`);
    else if (empty && this.#unreadable.size === 0) tell(NOTHING_TO_PATCH);
  }
}

const NOTHING_TO_PATCH = "Only folders, times or permissions changed, which a patch cannot hold; see --name-status.";

export function declareFormats(command: Command): Command {
  return command
    .option("--stat", "count the changed lines of each file")
    .addOption(new Option("--name-status", "list the changed paths, each after A, M or D").conflicts(["stat", "patch"]))
    .addOption(new Option("--name-only", "list the changed paths").conflicts(["stat", "patch", "nameStatus"]))
    .option("-p, --patch", "print the patch, also with --stat");
}

export function declareScope(command: Command): Command {
  return command
    .option("--path <path>", "only changes at or under this path", parseWorkspacePath)
    .option("--relative", `only changes under the folder --path (default: ${DEFAULT_PATH}), named from there`);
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
