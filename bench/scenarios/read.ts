import { hash } from "node:crypto";
import type { S3CachedFs } from "../../src/index.ts";
import { ourShell, rivalShells, type Shell } from "../contenders.ts";
import { type Entrant, race, wanted } from "../measure.ts";
import { type Figure, medianOf, type Row } from "../results.ts";
import { settings } from "../settings.ts";
import { type Tree, tree } from "../trees.ts";
import { mountCold, seed } from "../workspaces.ts";

const COMMANDS = {
  find: "find . -type f -name '*.ts'",
  "ls -R": "ls -R",
  cat: "find . -type f -exec cat {} +",
  wc: "find . -type f -exec wc -l {} +",
  // One sed takes time quadratic in the number of its files.
  sed: "find . -type f | xargs -n 50 sed -n 1p",
};

/** What Flue's grep tool sends. Plain just-bash rejects its `-H`. */
const grepTool = (word: string, flags = "-rnH"): string => `grep ${flags} -E -- '${word}' '.'`;

/** As GNU's tools do, ours start names with `./` here and line up wc's columns. just-bash's do neither. */
function digest(output: string): string {
  const lines = output
    .replace(/^(?:\.\/| +)/gm, "")
    .replace(/ +/g, " ")
    .split("\n");
  return hash("sha1", lines.sort().join("\n"));
}

function entrant(shell: Shell, command: string): Entrant {
  let output = "";
  return {
    async run() {
      output = await shell(command);
    },
    // GNU's sed and ours end a last line as its file does, and just-bash's adds a newline.
    after: async () => (command === COMMANDS.sed ? hash("sha1", output.replaceAll("\n", "")) : digest(output)),
  };
}

function entrants(shells: Record<string, Shell>, command: string): Record<string, Entrant> {
  return Object.fromEntries(Object.entries(shells).map(([name, shell]) => [name, entrant(shell, command)]));
}

function coldGrep(prefix: string, word: string, lease?: "lazy"): Entrant {
  let fs: S3CachedFs;
  let output = "";
  return {
    async run() {
      fs = await mountCold(prefix, { lease });
      output = await ourShell(fs)(grepTool(word));
    },
    async after() {
      await fs.close();
      return digest(output);
    },
  };
}

function checkRarity({ rareWord, files }: Tree): void {
  let all = 0;
  let holding = 0;
  for (const [, bytes] of files()) {
    all += bytes.length;
    if (Buffer.from(bytes).includes(rareWord)) holding += bytes.length;
  }
  if (holding === 0 || holding / all >= 0.02) throw new Error(`${rareWord} is in ${holding} of ${all} bytes`);
}

async function* readTree(data: Tree): AsyncIterable<Row> {
  checkRarity(data);
  const prefix = await seed(data);
  const rivals = await rivalShells(data);
  const plainGrep = entrants(rivals, grepTool(data.rareWord, "-rn"));

  async function* row(name: string, field: Record<string, Entrant>, target: Pick<Figure, "atMost" | "atLeast">) {
    const work = `${name}, ${data.label}`;
    if (!wanted(work)) return;
    // One run of these may take a second, and two would be too few for a target as close as 1.1.
    const timings = await race(work, field, { budgetMs: ["rxjs", "10000"].includes(data.name) ? 8000 : 2000 });
    const ratio = medianOf(timings, "ours") / medianOf(timings, "memory");
    const figure = target.atLeast
      ? { name: "faster than memory", value: 1 / ratio, unit: "×" }
      : { name: "of memory's time", value: ratio, unit: "×" };
    // The smallest tree is there for the slowest contenders, and has no targets.
    yield { work, timings, figures: [{ ...figure, ...(data.name !== "200" && target) }] };
  }

  const memory = entrant(rivals.memory as Shell, grepTool(data.rareWord, "-rn"));
  yield* row("cold grep tool", { ours: coldGrep(prefix, data.rareWord), memory }, { atMost: 1 });
  if (data.name === "rxjs")
    yield* row(
      "cold grep tool, lazy lease",
      { ours: coldGrep(prefix, data.rareWord, "lazy"), memory },
      { atMost: 1.5 },
    );

  // The other contenders take their time, and a lease that lapsed meanwhile would add a request to each command.
  const fs = await mountCold(prefix, { leaseMs: 600_000 });
  const ours = ourShell(fs);
  await ours(grepTool(data.rareWord));
  yield* row("warm grep tool", { ours: entrant(ours, grepTool(data.rareWord)), ...plainGrep }, { atLeast: 8 });
  if (data.name === "rxjs") {
    yield* row("warm rg", entrants({ ours, memory: rivals.memory as Shell }, `rg -n ${data.rareWord} .`), {
      atLeast: 1,
    });
  }
  for (const [name, command] of Object.entries(COMMANDS)) {
    // These take just-bash most of a minute there, on any filesystem.
    if (data.name === "100000") break;
    yield* row(`warm ${name}`, entrants({ ours, ...rivals }, command), { atMost: 1.1 });
  }
  await fs.close();
}

export async function* read(): AsyncIterable<Row> {
  for (const name of settings().trees) if (name !== "1000000") yield* readTree(tree(name));
}
