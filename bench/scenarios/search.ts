import { hash, randomUUID } from "node:crypto";
import { cpSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { ripgrep } from "../../test/support/ripgrep.ts";
import { tempDir } from "../../test/support/temp.ts";
import { ourShell } from "../contenders.ts";
import { localShell } from "../local-shell.ts";
import { type Entrant, race, wanted } from "../measure.ts";
import { medianOf, type Row } from "../results.ts";
import { settings } from "../settings.ts";
import { mountCold, ROOT } from "../workspaces.ts";

const NODE_MODULES = join(import.meta.dirname, "../../node_modules");
const FEW = ["typescript", "rxjs", "@smithy", "@aws-sdk"];
const MORE = [...FEW, "just-bash", "@flue", "@types", "@earendil-works", "openai", "@google", "zod", "@anthropic-ai"];

/** Packages of this project's own `node_modules`, by the folder that they go to. The large tree outgrows the cache in memory. */
const TREES: Record<string, Record<string, string[]>> = {
  "small node_modules": { a: FEW },
  "large node_modules": { a: MORE, b: ["typescript", "openai", "just-bash", "rxjs"] },
};

/** `atMost` is for the small tree and the large one, against `rival`. */
const SEARCHES = [
  { name: "a rare word", flags: "-n", pattern: "rescheduled", rival: "ripgrep", atMost: [1, 2] },
  { name: "no literal", flags: "-l", pattern: "[A-Z]{3}[0-9]{4}[a-z]", rival: "GNU grep", atMost: [1.5] },
  { name: "only classes", flags: "-l", pattern: "\\w+\\s+\\w+\\s+\\w\\W{9}\\w", rival: "GNU grep", atMost: [1.5] },
  { name: "a common word", flags: "-nw", pattern: "const", rival: "GNU grep", atMost: [] },
];

const digest = (output: string): string => hash("sha1", output.split("\n").sort().join("\n"));

async function* searchTree(label: string, index: number): AsyncIterable<Row> {
  const searches = SEARCHES.filter(({ name }) => wanted(`grep -r for ${name}, ${label}`));
  if (searches.length === 0) return;
  if (!ripgrep) throw new Error("ripgrep was not found; put `rg` or `micromamba` on PATH");
  const directory = tempDir();
  const local = localShell(directory);
  const answer = join(tempDir(), "answer");
  for (const [folder, names] of Object.entries(TREES[label] ?? {})) {
    for (const name of names)
      cpSync(join(NODE_MODULES, name), join(directory, folder, name), { recursive: true, dereference: true });
  }
  const fs = await mountCold(randomUUID(), { ...settings().direct, leaseMs: 600_000 });
  await fs.importFrom({ directory }, { to: ROOT });
  const ours = ourShell(fs);
  const size = [
    { name: "files", value: fs.stats().files, unit: "" },
    { name: "of files", value: fs.stats().bytes / 1e6, unit: "MB" },
  ];

  for (const { name, flags, pattern, rival, atMost } of searches) {
    const work = `grep -r for ${name}, ${label}`;
    const grep = `grep -rIE ${flags} '${pattern}' .`;
    let output = "";
    const onDisk = (command: string): Entrant => ({
      run: () => local.shell(`${command} > ${answer}`),
      after: async () => digest(await readFile(answer, "utf8")),
    });
    const entrants: Record<string, Entrant> = {
      ours: {
        async run() {
          output = await ours(`${grep}; test $? -lt 2`);
        },
        after: async () => digest(output),
      },
      "GNU grep": onDisk(grep),
      ripgrep: onDisk(`${ripgrep} -uu ${flags} '${pattern}' .`),
    };
    const timings = await race(work, entrants, { budgetMs: 6000 });
    const figures = ["GNU grep", "ripgrep"].map((other) => ({
      name: `of ${other}'s time`,
      value: medianOf(timings, "ours") / medianOf(timings, other),
      unit: "×",
      ...(other === rival && { atMost: atMost[index] }),
    }));
    yield { work, timings, figures: [...figures, ...size.splice(0)] };
  }
  await Promise.all([fs.close(), local.close()]);
}

/** A warm search in a workspace, against the real programs on the same files in the system's page cache. */
export async function* search(): AsyncIterable<Row> {
  for (const [index, label] of Object.keys(TREES).entries()) yield* searchTree(label, index);
}
