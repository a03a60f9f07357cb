import { expect, test } from "vitest";
import { folderOf } from "../support/tree.ts";
import { EXAMPLES, examples } from "./examples.ts";
import { CURRENT, Manual, RELEASED } from "./manual.ts";

/** Blocks that are run in a clone of the repository, and do not use the package as a user's program does. */
const FOR_A_CLONE = /^(npm (install &&|pack &&|run |test\b)|node test\/|\.ci\/run)/;
/** Flue's own need, with which package/install.test.ts installs it. */
const FLUE_OVERRIDES = /^\{ "overrides"/;

test.for([CURRENT, RELEASED])("every code block of the $name manual is among the examples that are run", (manual) => {
  const run = new Set(Object.values(EXAMPLES).flatMap((pick) => pick(manual).flat()));
  const left = manual.pages().flatMap((page) =>
    manual
      .blocks(page)
      .filter((code) => !run.has(code) && !FOR_A_CLONE.test(code) && !FLUE_OVERRIDES.test(code))
      .map((code) => `${page}: ${code}`),
  );
  expect(left).toEqual([]);
});

test("an example that has changed is run in both versions, and one that has not is run once", () => {
  const withScripts = (name: string, ...scripts: string[]) => {
    const page = scripts.map((script) => `\`\`\`sh\n${script}\`\`\`\n`).join("");
    const others = { "docs/cleanup.md": "", "docs/backups.md": "", "docs/import-export.md": "" };
    return new Manual(name, folderOf({ "docs/cli.md": page, ...others }));
  };
  expect(examples("commands", [withScripts("new", "same", "after"), withScripts("old", "same", "before")])).toEqual([
    { manual: "both", blocks: ["same"] },
    { manual: "new", blocks: ["after"] },
    { manual: "old", blocks: ["before"] },
  ]);
});
