import { hash, randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { findProgram } from "../../test/support/minio-server.ts";
import { tempDir } from "../../test/support/temp.ts";
import { ourShell } from "../contenders.ts";
import { localShell } from "../local-shell.ts";
import { race, wanted } from "../measure.ts";
import { medianOf, type Row } from "../results.ts";
import { settings } from "../settings.ts";
import { mountCold, ROOT } from "../workspaces.ts";

const SIZES_MB = [12, 120];
const OF_GNU = 3;
const OF_SMALLER = 12;

const COMMANDS: Record<string, string> = {
  "awk, sum of a column": "awk -F, '{ sum += $4 } END { print sum }' table.csv",
  "awk, totals by key": `awk -F, '$5 ~ /^(paid|open)$/ { n[$3]++; sum[$3] += $4 } END { for (k in n) printf "%s %d %.2f\\n", k, n[k], sum[k] / n[k] }' table.csv | sort`,
  "sed -E with groups": "sed -E 's/([0-9]{4})-([0-9]{2})-([0-9]{2})/\\3.\\2.\\1/' table.csv",
  "sed with a word": "sed 's/paid/settled/g' table.csv",
  cut: "cut -d, -f2,4 table.csv",
  sort: "sort table.csv",
  "sort by a number": "sort -t, -k4,4n table.csv",
  "uniq -c": "uniq -c table.csv",
};

const CITIES = ["Lisbon", "Osaka", "Nairobi", "Zürich", "Lima", "Toronto", "Hanoi", "Perth"];
const STATES = ["paid", "open", "void", "refunded"];

/** The same orders every time. One row in eight repeats the one before it. */
function writeTable(file: string, megabytes: number): void {
  let seed = 1;
  const below = (limit: number): number => {
    seed = (seed * 48_271) % 0x7fffffff;
    return seed % limit;
  };
  for (let part = 0; part < megabytes; part++) {
    let rows = "";
    while (rows.length < 1e6) {
      const day = new Date(Date.UTC(2020, 0, below(2000))).toISOString().slice(0, 10);
      const fields = [below(1e8), day, CITIES[below(8)], below(1e5), STATES[below(4)], `user${below(5e4)}@example.com`];
      rows += `${fields.join(",")}\n`.repeat(below(7) === 0 ? 2 : 1);
    }
    appendFileSync(file, rows);
  }
}

/** The timed output is only counted, since storing it is other work. `before` holds our times on the smaller table. */
async function* onTable(megabytes: number, before: Map<string, number>): AsyncIterable<Row> {
  const commands = Object.entries(COMMANDS).filter(([name]) => wanted(`${name}, ${megabytes} MB`));
  if (commands.length === 0) return;
  const gawk = findProgram("gawk", "gawk");
  if (!gawk) throw new Error("gawk was not found; put `gawk` or `micromamba` on PATH");
  const directory = tempDir();
  const local = localShell(directory);
  writeTable(join(directory, "table.csv"), megabytes);
  const fs = await mountCold(randomUUID(), { ...settings().direct, leaseMs: 600_000 });
  await fs.importFrom({ directory }, { to: ROOT });
  const ours = ourShell(fs);

  for (const [name, command] of commands) {
    const work = `${name}, ${megabytes} MB`;
    const script = `${command} | wc -c`;
    const entrants = {
      ours: { run: async () => (await ours(script)).trim() },
      GNU: {
        run: () => local.shell(`{ ${script.replace(/^awk/, gawk)}; } > count`),
        after: async () => (await readFile(join(directory, "count"), "utf8")).trim(),
      },
    };
    const timings = await race(work, entrants, { rounds: 7, budgetMs: 8000 });
    await local.shell(`{ ${command.replace(/^awk/, gawk)}; } > answer`);
    const expected = hash("sha1", await readFile(join(directory, "answer")));
    if (!(await ours(`${command} | sha1sum`)).startsWith(expected)) throw new Error(`${work}: the answers differ`);

    const ms = medianOf(timings, "ours");
    const figures = [{ name: "of GNU's time", value: ms / medianOf(timings, "GNU"), unit: "×", atMost: OF_GNU }];
    const smaller = before.get(name);
    if (smaller)
      figures.push({ name: `of our time at ${SIZES_MB[0]} MB`, value: ms / smaller, unit: "×", atMost: OF_SMALLER });
    before.set(name, ms);
    yield { work, timings, figures };
  }
  await Promise.all([fs.close(), local.close()]);
}

/** The default shell's text tools on a warm table, against GNU's on the same file in the system's page cache. */
export async function* text(): AsyncIterable<Row> {
  const before = new Map<string, number>();
  for (const megabytes of SIZES_MB) yield* onTable(megabytes, before);
}
