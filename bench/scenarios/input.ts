import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { ourShell, rivalShells } from "../contenders.ts";
import { race } from "../measure.ts";
import { medianOf, type Row } from "../results.ts";
import { generatedTree } from "../trees.ts";
import { mountCold, ROOT, seed } from "../workspaces.ts";

const STDIN_BYTES = 16_000_000;

/** What it costs to bring input to a command: from many small files, and from the caller. */
export async function* input(): AsyncIterable<Row> {
  const data = generatedTree(1000);
  const fs = await mountCold(await seed(data), { leaseMs: 600_000 });
  const shells = { ours: ourShell(fs), ...(await rivalShells(data)) };
  const cats = Object.entries(shells).map(([name, shell]) => [name, { run: () => shell("cat */*/*.ts") }]);
  let work = "warm cat of 1,000 small files";
  let timings = await race(work, Object.fromEntries(cats), { rounds: 30, budgetMs: 8000 });
  const ofMemory = medianOf(timings, "ours") / medianOf(timings, "memory");
  yield { work, timings, figures: [{ name: "of memory's time", value: ofMemory, unit: "×", atMost: 1.1 }] };

  const shell = new AcceleratedJustBashShell({ filesystem: fs, cwd: ROOT });
  const text = "Zürich,2024,paid\n".repeat(STDIN_BYTES / Buffer.byteLength("Zürich,2024,paid\n"));
  const counting = (stdin) => ({ run: async () => (await shell.exec("wc -l", { stdin })).stdout });
  work = "16 MB of stdin as a string";
  timings = await race(work, { ours: counting(text), bytes: counting(Buffer.from(text)) }, { budgetMs: 8000 });
  const ofBytes = medianOf(timings, "ours") / medianOf(timings, "bytes");
  yield { work, timings, figures: [{ name: "of its time as bytes", value: ofBytes, unit: "×", atMost: 1.1 }] };
  await fs.close();
}
