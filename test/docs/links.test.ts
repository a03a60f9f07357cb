import { existsSync, globSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { checkout } from "../support/packed.ts";
import { CURRENT } from "./manual.ts";

const PAGES = [...CURRENT.pages(), "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"];
/** What may send a reader to a page, in a comment or a message. */
const SOURCES = ["{src,flue,bench,scripts}/**/*.{ts,tsx,js,sh}", "deploy/**/*.*", "deploy/*/Dockerfile", "biome.json"];

const proseOf = (page: string) => CURRENT.file(page).replace(/```.*?```/gs, "");

/** As GitHub makes them from the headings. */
function anchorsOf(page: string): string[] {
  const slugs = [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier ? `${slug}-${earlier}` : slug;
  });
}

/** The relative links of a page, each with its target's path from the repository's root. */
function linksOf(page: string) {
  return [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([text, target, anchor]) => ({
    text: `${page}: ${text.slice(2, -1)}`,
    path: target ? join(dirname(page), target) : page,
    anchor,
  }));
}

function isBroken({ path, anchor }: { path: string; anchor?: string }): boolean {
  return !existsSync(join(checkout, path)) || (anchor !== undefined && !anchorsOf(path).includes(anchor));
}

test("every relative link leads to a file, and to a heading of it", () => {
  const links = PAGES.flatMap(linksOf);
  expect(links.length).toBeGreaterThan(200);
  expect(links.filter(isBroken).map(({ text }) => text)).toEqual([]);
});

test("the README links to every page", () => {
  const linked = new Set(["README.md", ...linksOf("README.md").map(({ path }) => path)]);
  expect(CURRENT.pages().filter((page) => !linked.has(page))).toEqual([]);
});

test("every page that the source, or a command in the manual, names by its path exists", () => {
  const named = [...SOURCES.flatMap((pattern) => globSync(pattern, { cwd: checkout })), ...PAGES].flatMap((file) =>
    [...CURRENT.file(file).matchAll(/(?<!test\/)\b(docs\/[\w/-]+\.\w+)(?:#([\w-]+))?/g)].map(
      ([text, path, anchor]) => ({
        text: `${file}: ${text}`,
        path,
        anchor,
      }),
    ),
  );
  expect(named.length).toBeGreaterThan(50);
  expect(named.filter(isBroken).map(({ text }) => text)).toEqual([]);
});

test("every message that the page on troubleshooting quotes is in the source", () => {
  const source = globSync("src/**/*.ts", { cwd: checkout })
    .map((file) => CURRENT.file(file))
    .join("");
  const quoted = [...CURRENT.page("troubleshooting.md").matchAll(/"(.+?)"/g)].map(([, message]) => message);
  expect(quoted.length).toBeGreaterThan(10);
  expect(quoted.filter((message) => !source.includes(message))).toEqual([]);
});
