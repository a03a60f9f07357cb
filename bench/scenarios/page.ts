import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import type { Browser, Page } from "playwright-core";
import { workspaceHandler } from "../../src/http/index.ts";
import type { S3CachedFs } from "../../src/index.ts";
import { launch } from "../../test/http/browser.ts";
import { type Entrant, race } from "../measure.ts";
import { medianOf, type Row } from "../results.ts";
import { settings } from "../settings.ts";
import { generatedPath, generatedTree } from "../trees.ts";
import { mountCold, ROOT, seed } from "../workspaces.ts";

const SIZES = { large: { files: 200_000, commits: 10_000 }, small: { files: 2000, commits: 100 } };
const COMMITS_A_TURN = 5;

interface Seeded {
  prefix: string;
  commits: number;
  /** The last commit of the seed, which added thousands of files. */
  imported: number;
}

/** Each view's address, and what shows that it is there. */
const VIEWS: Record<string, [(workspace: Seeded) => string, string]> = {
  "the timeline": [() => "", ".rows .label"],
  "the timeline with the sizes of its changes": [() => "", "main:has(.size):not(:has(.placeholder))"],
  "the last turn's changes": [({ commits }) => `turn?tag.turn=${commits / COMMITS_A_TURN - 1}`, ".code"],
  "the first turn's changes": [() => "turn?tag.turn=0", ".code"],
  "a folder at the oldest commit": [({ imported }) => `files?at=${imported}`, ".entry"],
  "the changes of an import": [({ imported }) => `commit?revision=${imported}`, ".code"],
};

async function seeded({ files, commits }: typeof SIZES.large): Promise<Seeded> {
  const prefix = await seed(generatedTree(files), "private");
  const fs = await mountCold(prefix, settings().direct);
  const imported = fs.revision;
  for (let commit = 0; commit < commits; commit++) {
    const path = generatedPath((commit * 7919) % files);
    const tags = { turn: `${Math.floor(commit / COMMITS_A_TURN)}` };
    await fs.batch((fs) => fs.appendFile(`${ROOT}/${path}`, `// ${commit}\n`), { label: `edit ${path}`, tags });
  }
  await fs.close();
  return { prefix, commits, imported };
}

/** From the end of a mount with an empty cache until a new tab shows the view. */
function visit(browser: Browser, workspace: Seeded, address: string, selector: string): Entrant {
  let [filesystem, tab] = [] as unknown as [S3CachedFs, Page];
  const handler = workspaceHandler({ authorize: () => ({ filesystem }) });
  const server = createServer(getRequestListener(handler, { overrideGlobalObjects: false }));
  return {
    async before() {
      tab = await browser.newPage();
      await once(server.listen(0, "127.0.0.1"), "listening");
      filesystem = await mountCold(workspace.prefix, { mode: "readonly" });
    },
    async run() {
      await tab.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}/#/${address}`, {
        waitUntil: "commit",
      });
      await tab.waitForFunction((wanted) => document.querySelector(wanted), selector, { timeout: 120_000 });
    },
    async after() {
      await tab.close();
      server.close().closeAllConnections();
      await filesystem.close();
    },
  };
}

export async function* page(): AsyncIterable<Row> {
  const [large, small] = [await seeded(SIZES.large), await seeded(SIZES.small)];
  const browser = await launch();
  for (const [name, [addressIn, selector]] of Object.entries(VIEWS)) {
    const work = `${name}, 10,000 commits and 200,000 files`;
    const [ours, few] = [large, small].map((one) => visit(browser, one, addressIn(one), selector)) as [
      Entrant,
      Entrant,
    ];
    const timings = await race(work, { ours, small: few }, { rounds: 5, budgetMs: 5000 });
    const time = medianOf(timings, "ours");
    const figures = [
      { name: "after the mount", value: time, unit: "ms", atMost: name === "the timeline" ? 1000 : undefined },
      { name: "of its time at 100 commits and 2,000 files", value: time / medianOf(timings, "small"), unit: "×" },
    ];
    yield { work, timings, figures };
  }
  await browser.close();
}
