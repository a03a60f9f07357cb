import assert from "node:assert/strict";
import { FsError, type FsErrorCode, type S3CachedFs } from "../../src/index.ts";
import type { Ledger, Timeline } from "./ledger.ts";
import { plainKeyOf } from "./plain-objects.ts";
import { type Files, UNSTORED } from "./tree.ts";

/** What any call may meet while there are faults and other writers. */
const ALWAYS: FsErrorCode[] = ["EIO", "ESTALE", "EBUSY"];

/** A function is asked once the call has failed. */
export type Excuse = FsErrorCode | ((error: FsError) => boolean);

/** Gives the error in place of the result, if it is one that the documentation allows here. */
export async function attempt<T>(call: Promise<T>, ...excuses: Excuse[]): Promise<T | FsError> {
  try {
    return await call;
  } catch (error) {
    const fits = (excuse: Excuse) => (typeof excuse === "string" ? excuse === error.code : excuse(error));
    if (error instanceof FsError && [...ALWAYS, ...excuses].some(fits)) return error;
    throw error;
  }
}

/** Different for every path, and sometimes compressible. */
export function contentOf(path: string) {
  const number = Number(path.replace(/\D/g, ""));
  const length = [0, 9, 30, 70, 150, 330][number % 6] as number;
  let text = "";
  for (let word = number; text.length < length; word = number % 4 ? (word * 48271) % 0x7fffffff : word) {
    text += word.toString(36);
  }
  return text;
}

/** One large file that differs a little with each `id`, in place or in length, so that its writes reuse chunks. */
export function editionOf(id: number) {
  const text = contentOf("/5");
  const at = (id * 67) % text.length;
  return `${text.slice(0, at)}[${id}]${text.slice(at + (id % 2 ? `[${id}]`.length : 0))}`;
}

async function pathsUnder(fs: S3CachedFs, folder: string): Promise<string[]> {
  const paths: string[] = [];
  for (const { name, type } of await fs.readdir(folder || "/", { withFileTypes: true })) {
    paths.push(...(type === "directory" ? await pathsUnder(fs, `${folder}/${name}`) : [`${folder}/${name}`]));
  }
  return paths;
}

/** With a `ledger`, a reference that is stale gives a text which names its object and what that holds by now. */
export async function readText(fs: S3CachedFs, path: string, ledger?: Ledger) {
  try {
    const text = await fs.readFile(path, "utf8");
    if (plainKeyOf(text)) ledger?.count("a reference is read");
    return text;
  } catch (error) {
    const key = error.code === "ESTALE" && /the object '(.*)' has changed or gone/.exec(error.message)?.[1];
    if (!key || !ledger) throw error;
    ledger.count("a reference is stale");
    return `stale ${key} ${ledger.plain.current(key)}`;
  }
}

/** A reference may be stale only if its object is no longer the version that was imported. */
function isReadOf(read: string | undefined, text: string) {
  const stale = `stale ${plainKeyOf(text)} `;
  return read === text || (read?.startsWith(stale) && read !== stale + text);
}

export async function readAll(fs: S3CachedFs, ledger?: Ledger): Promise<Files> {
  const paths = await pathsUnder(fs, "");
  const texts = paths.map((path) => readText(fs, path, ledger));
  await Promise.allSettled(texts);
  return Object.fromEntries((await Promise.all(texts)).map((text, index) => [paths[index], text]));
}

export function assertOneOf(files: Files, candidates: Files[], what: string) {
  const text = (one: Files) => JSON.stringify(Object.entries(one).sort());
  const fits = (candidate: Files) =>
    Object.keys(candidate).length === Object.keys(files).length &&
    Object.entries(candidate).every(([path, text]) => isReadOf(files[path], text));
  if (candidates.some(fits)) return;
  assert.fail(`${what} shows ${text(files)}, and should show ${candidates.map(text).join(" or ")}`);
}

/** One call that writes, and what its caller was told. */
export class Write {
  /** The ledger's names for what it does. No other call does the same. */
  readonly effects: string[] = [];
  /** By path, what it writes, where the path does not tell. */
  readonly contents = new Map<string, string>();
  outcome: "unanswered" | "acknowledged" | FsError = "unanswered";
  /** For a batch that ran alone: the files that it read before it wrote. */
  basis: Files | undefined;
  readonly #timeline: Timeline;
  readonly #commitsBefore: number;

  constructor(timeline: Timeline) {
    this.#timeline = timeline;
    this.#commitsBefore = timeline.commits.length;
  }

  /** Holds from the moment of the answer on, for good. */
  verify() {
    const { effects, outcome, basis } = this;
    const commits = this.#timeline.commits.slice(this.#commitsBefore);
    const homes = effects.map((effect) => commits.find((commit) => commit.effects.has(effect)));
    const saved = homes.filter((home) => home !== undefined);
    const what = `'${effects.join(", ")}'`;
    // A restore in the same commit leaves no trace of an entry.
    const untraceable = effects[0]?.startsWith("<") && commits.some((c) => c.effects.has("overwritten"));

    if (outcome === "acknowledged") {
      assert(untraceable || saved.length === effects.length, `${what} was acknowledged and is not in the log`);
    } else if (outcome instanceof FsError && outcome.code !== "EIO" && !outcome.message.includes("may have landed")) {
      const some = outcome.message.includes("some of its writes were saved");
      assert.equal(saved.length > 0, some, `${saved.length} of ${what} are in the log, after "${outcome.message}"`);
    }
    for (const [path, text] of this.contents) {
      const stored = saved[0]?.written.get(path) ?? text;
      assert(stored === text || stored.includes(UNSTORED), `${what} stored ${stored} in place of ${text}`);
    }
    if (!basis || !saved[0]) return;
    assert(new Set(homes).size === 1, `the batch ${what} ran alone and is not in one commit`);
    assertOneOf(basis, [saved[0].before], `the batch ${what} overwrote what it never read: it`);
  }
}
