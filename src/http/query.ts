import { posix } from "node:path";
import { DEFAULT_PATH, type Revision, type Tags } from "../workspace/index.ts";
import { Refusal } from "./responses.ts";

/** A relative path starts at /workspace. */
export function absolutePath(path: string): string {
  return posix.resolve(DEFAULT_PATH, path);
}

/** A test for a filter's text, in any letter case and any Unicode form. */
export function containing(text = ""): (words: string) => boolean {
  const plain = (words: string): string => words.normalize().toLowerCase();
  const wanted = plain(text);
  return (words) => plain(words).includes(wanted);
}

export function invalid(message: string): Refusal {
  return new Refusal(400, "EINVAL", message);
}

/** A request's parameters. An empty one asks for nothing, and one that no call knows may be meant for `authorize`. */
export class Query {
  readonly #params: URLSearchParams;

  constructor(url: string) {
    this.#params = new URL(url).searchParams;
  }

  text(name: string): string | undefined {
    const [value, other] = this.#params.getAll(name);
    if (other !== undefined) throw invalid(`${name} is given twice`);
    return value || undefined;
  }

  required(name: string): string {
    const value = this.text(name);
    if (value === undefined) throw invalid(`${name} is missing`);
    return value;
  }

  count(name: string, least = 0, most: number = Number.MAX_SAFE_INTEGER): number | undefined {
    const text = this.text(name);
    return text === undefined ? undefined : countOf(name, text, least, most);
  }

  /** Whole numbers with commas between them. */
  counts(name: string, most: number): number[] {
    const texts = this.required(name).split(",");
    if (texts.length > most) throw invalid(`${name} takes at most ${most} numbers`);
    return texts.map((text) => countOf(name, text, 0, Number.MAX_SAFE_INTEGER));
  }

  choice<T extends string>(name: string, choices: readonly T[]): T | undefined {
    const text = this.text(name);
    const found = choices.find((choice) => choice === text?.toLowerCase());
    if (text !== undefined && !found) throw invalid(`${name} must be one of ${choices.join(", ")}, not '${text}'`);
    return found;
  }

  flag(name: string): boolean {
    return this.choice(name, ["true", "false"]) === "true";
  }

  path(name = "path"): string | undefined {
    const text = this.text(name);
    return text && absolutePath(text);
  }

  /** No snapshot's name is all digits. */
  revision(name: string): Revision | undefined {
    const text = this.text(name);
    return text !== undefined && /^\s*\d+\s*$/.test(text) ? this.count(name) : text;
  }

  /** From `tag.NAME=VALUE`. */
  tags(): Tags | undefined {
    const names = [...this.#params.keys()].filter((name) => name.startsWith("tag."));
    if (names.length === 0) return undefined;
    return Object.fromEntries(names.map((name) => [name.slice("tag.".length), this.text(name) ?? ""]));
  }
}

function countOf(name: string, text: string, least: number, most: number): number {
  const count = /^\s*\d+\s*$/.test(text) ? Number(text) : Number.NaN;
  if (count >= least && count <= most) return count;
  const bounds = most < Number.MAX_SAFE_INTEGER ? ` from ${least} to ${most}` : "";
  throw invalid(`${name} must be a whole number${bounds}, not '${text}'`);
}
