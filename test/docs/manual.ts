import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { checkout } from "../support/packed.ts";

/** The README and the pages of docs/, as they stood at one time. */
export class Manual {
  readonly name: string;
  readonly #root: string;

  constructor(name: string, root: string) {
    this.name = name;
    this.#root = root;
  }

  /** Their paths from the repository's root. */
  pages(): string[] {
    const names = readdirSync(join(this.#root, "docs"), { recursive: true, encoding: "utf8" });
    return ["README.md", ...names.filter((name) => name.endsWith(".md")).map((name) => `docs/${name}`)];
  }

  /** By its path from the repository's root. */
  file(path: string): string {
    return readFileSync(join(this.#root, path), "utf8");
  }

  /** By the end of its path, so that "cli.md" finds that page in whichever folder a manual has it. */
  page(name: string): string {
    const found = this.pages().filter((path) => `/${path}`.endsWith(`/${name}`));
    if (found.length !== 1) throw new Error(`the ${this.name} manual has ${found.length} pages called ${name}`);
    return this.file(found[0]);
  }

  /** The code blocks of a page: those in one language, or all that name one. */
  blocks(page: string, language?: string): string[] {
    const blocks = [...this.page(page).matchAll(/```(\w+)\n(.*?)```/gs)];
    return blocks.flatMap(([, marked, code]) => (marked === (language ?? marked) ? code : []));
  }

  /** The first code block of a page that holds `text`. */
  block(page: string, text: string): string {
    const found = this.blocks(page).find((code) => code.includes(text));
    if (!found) throw new Error(`${page} of the ${this.name} manual has no example with ${text}`);
    return found;
  }
}

export const CURRENT = new Manual("current", checkout);
/** Programs that follow this one must keep working. When one of its examples fails, mend the source. */
export const RELEASED = new Manual("released", join(checkout, "test/fixtures/manual-ca17879"));
