import type { S3CachedFs } from "../index.ts";
import { type Revision, workspaceOf } from "../workspace/index.ts";
import { parseWorkspacePath } from "./arguments.ts";
import { UsageError } from "./failures.ts";

export const REVISION_HELP = "a revision's number, a snapshot's name, HEAD or HEAD~2";

const HEAD = /^(?:head|@)$/i;
const STEPS = /(?:~\d*|\^1?)+$/;

/** Whether `resolve` could make anything but a snapshot's name of it. */
export function isRelative(text: string): boolean {
  return HEAD.test(text.trim()) || STEPS.test(text.trim());
}

/** Git's ways to name revisions. A snapshot that has such a name comes first. */
export class Revisions {
  readonly #fs: S3CachedFs;
  readonly #snapshots: Set<string>;
  /** Pinned, so that one command line means one revision by it while an agent goes on writing. */
  readonly head: number;

  private constructor(fs: S3CachedFs, snapshots: string[]) {
    this.#fs = fs;
    this.#snapshots = new Set(snapshots);
    this.head = fs.revision;
  }

  static async of(fs: S3CachedFs): Promise<Revisions> {
    const names = (await fs.snapshots()).map(({ name }) => name);
    return new Revisions(fs, names);
  }

  /** Whether it has the form of a revision or a range. */
  names(text: string): boolean {
    return this.#isOne(text) || this.#ends(text) !== undefined;
  }

  /** Anything unknown stays as it is, for the call that takes it to refuse. */
  async resolve(given: Revision): Promise<Revision> {
    if (typeof given === "number" || this.#snapshots.has(given)) return given;
    if (given.trim() === "") throw new UsageError(`give ${REVISION_HELP}`);
    if (this.#ends(given)) throw new UsageError(`give one revision here, not the range '${given}'`);
    const { start, steps } = this.#parse(given);
    return steps === 0 ? start : workspaceOf(this.#fs).ancestor(start, steps);
  }

  async number(given: Revision): Promise<number> {
    return workspaceOf(this.#fs).ancestor(await this.resolve(given), 0);
  }

  /** The ends of `A..B`, either of which defaults to HEAD. History is one line, so `A...B` starts at the older. */
  async range(text: string): Promise<[Revision, Revision] | undefined> {
    const ends = this.#ends(text);
    if (!ends) return undefined;
    const [from, to] = [await this.resolve(ends.from || this.head), await this.resolve(ends.to || this.head)];
    return [ends.fromOlder && (await this.number(to)) < (await this.number(from)) ? to : from, to];
  }

  #parse(text: string): { start: Revision; steps: number } {
    const suffix = STEPS.exec(text.trim())?.[0] ?? "";
    const name = suffix ? text.trim().slice(0, -suffix.length) : text;
    const steps = [...suffix.matchAll(/[~^](\d*)/g)].reduce((sum, [, digits]) => sum + Number(digits || 1), 0);
    if (this.#snapshots.has(name)) return { start: name, steps };
    if (HEAD.test(name.trim())) return { start: this.head, steps };
    return { start: /^\s*\d{1,15}\s*$/.test(name) ? Number(name) : name, steps };
  }

  #isOne(text: string): boolean {
    const { start } = this.#parse(text);
    return typeof start === "number" || this.#snapshots.has(text) || this.#snapshots.has(start);
  }

  /** One end must be known, so that `../notes` is no range and `2..typo` is a bad one. */
  #ends(text: string): { from: string; to: string; fromOlder: boolean } | undefined {
    const [, from = "", dots, to = ""] = /^(.*?)(\.{2,3})(.*)$/s.exec(text.trim()) ?? [];
    if (!dots || this.#isOne(text) || !(this.#isOne(from) || this.#isOne(to))) return undefined;
    return { from, to, fromOlder: dots === "..." };
  }
}

/** Commander drops the `--` that git puts before paths, so the command line itself says which operands followed it. */
export function splitAtDashes(operands: string[]): { words: string[]; paths: string[]; hasDashes: boolean } {
  const at = process.argv.indexOf("--", 2);
  const first = operands.length - (at < 0 ? 0 : process.argv.length - at - 1);
  return { words: operands.slice(0, first), paths: operands.slice(first).map(parseWorkspacePath), hasDashes: at >= 0 };
}
