import { pathError } from "../../../../errors.ts";
import { globMatcher } from "../../../../regex/glob.ts";
import { Refusal } from "../../../workarounds/notices.ts";
import { type Call, inside } from "../../call.ts";
import { folderName, look, makeFolders, stepsOf, withoutEndSlashes } from "../paths.ts";
import type { Member } from "./format.ts";
import { exclusion, type Operand, relativeName, transformer } from "./names.ts";

/** The members that the operands ask for, each with its folder. It ends by reporting the operands that found none. */
export function* selected(
  call: Call,
  members: Iterable<Member>,
  operands: Operand[],
  last: Operand,
): Generator<[member: Member, folder: string]> {
  const isExcluded = exclusion(last.excluded);
  const wanted = operands.map(({ name: given, folder }) => {
    const name = withoutEndSlashes(given);
    const glob = call.options.has("wildcards") ? name : name.replace(/[*?[\\]/g, "\\$&");
    const globs = [glob, `${glob}/*`].flatMap((one) => (call.options.has("no-anchored") ? [one, `*/${one}`] : one));
    return { given, folder, matches: globMatcher(globs, "name"), isFound: false };
  });
  for (const member of members) {
    const operand = wanted.find(({ matches }) => matches(member.name));
    if (operand) operand.isFound = true;
    if ((operand || wanted.length === 0) && !isExcluded(member.name)) yield [member, (operand ?? last).folder];
  }
  for (const { given, isFound } of wanted) if (!isFound) call.fail(`${given}: Not found in archive`);
}

/** Writes members into the tree. */
export class Extraction {
  readonly #call: Call;
  readonly #transform: (name: string) => string;
  /** What waits until all is there: links that could lead a later member astray, and the modes and times of folders. */
  readonly #lastSteps: [name: string, step: () => Promise<void>][] = [];

  constructor(call: Call) {
    this.#call = call;
    this.#transform = transformer(call);
  }

  /** Undefined if `--strip-components` leaves nothing of it. */
  nameOf(stored: string): string | undefined {
    const count = this.#call.options.number("strip-components") ?? 0;
    const name = relativeName(this.#call, withoutEndSlashes(stored))
      .split(/\/+/)
      .slice(count)
      .join("/")
      .replace(/(?:\/\.)+$/, "");
    return name === "" ? undefined : this.#transform(name);
  }

  async add(member: Member, name: string, folder: string): Promise<void> {
    const call = this.#call;
    const { options, tree } = call;
    if (member.name.split("/").includes("..") && !options.has("P"))
      return call.fail(`${member.name}: Member name contains '..'`);
    if (member.type === "other") return call.fail(new Refusal(`the special file ${member.name}`).message);
    const placed = (inner: string): string => (inner.startsWith("/") ? inner : inside(folder, inner));
    const [target, path] = [placed(name), call.path(placed(name))];
    const present = await look(call, target, false);
    const time = new Date(member.mtime * 1000);
    const setAttributes = async (): Promise<void> => {
      const mode = options.has("p") ? member.mode : member.mode & 0o777 & ~call.umask;
      if ((await tree.lookup(path))?.mode !== mode) await tree.chmod(path, mode);
      if (!options.has("m")) await tree.utimes(path, time, time);
    };
    const keepsOld = options.has("k", "skip-old-files");
    if (member.type === "directory" && present?.type === "directory") {
      if (!keepsOld && !options.has("no-overwrite-dir")) this.#lastSteps.push([name, setAttributes]);
      return;
    }
    const first = member.type === "hardlink" ? call.path(placed(this.nameOf(member.target) ?? "")) : undefined;
    if (first && present && (await look(call, first, false))?.identity === present.identity) return;
    if (present && (options.has("skip-old-files") || (options.has("keep-newer-files") && present.mtime >= time)))
      return;
    if (present && keepsOld) throw pathError("EEXIST", "open", path);
    const overwrites = options.has("overwrite") && present?.type === "file" && member.type === "file";
    if (present && !overwrites) await tree.rm(path);
    else if (!(await tree.exists(call.path(folderName(target))))) await makeFolders(call, stepsOf(target).slice(0, -1));
    if (first) return tree.link(first, path);
    if (member.type === "directory") {
      await tree.mkdir(path);
      this.#lastSteps.push([name, setAttributes]);
    } else if (member.type === "file") {
      await tree.writeFile(path, member.data);
      await setAttributes();
    } else await this.#symlink(name, this.#transform(member.target), path);
  }

  async finish(): Promise<void> {
    for (const [name, step] of this.#lastSteps.reverse()) await this.#call.attempt(name, step);
  }

  async #symlink(name: string, target: string, path: string): Promise<void> {
    const { tree } = this.#call;
    if (!/^\/|(?:^|\/)\.\.(?:\/|$)/.test(target)) return tree.symlink(target, path);
    await tree.createFile(path, 0);
    this.#lastSteps.push([
      name,
      async () => {
        const kind = await tree.lookup(path);
        if (kind?.type !== "file" || kind.mode !== 0) return;
        await tree.rm(path);
        await tree.symlink(target, path);
      },
    ]);
  }
}
