import { once } from "node:events";
import { readdirSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { startAgent } from "../flue/agent.ts";
import { bash, edit, ok } from "../flue/script.ts";
import { write } from "../processes/helpers.ts";
import { until } from "../sandbox/rig.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { tempDir } from "../support/temp.ts";

const APP = join(import.meta.dirname, "shop");
const MODULES = realpathSync(join(import.meta.dirname, "../../node_modules"));
const ITEMS = Array.from({ length: 25 }, (_, number) => `item-${number}`);

/** Once the app answers. */
async function visit(shell) {
  const url = await shell.portUrl(5173);
  const get = async (path: string, init?) => (await fetch(url + path, init)).text();
  await until(() => get("/orders").catch(() => false));
  return { url, get, orders: async () => JSON.parse(await get("/orders")) };
}

/** Loads the page as a browser would, and resolves to the paths of the hot updates, which grow as those come. */
async function openPage({ url, get }): Promise<string[]> {
  expect(await get("/")).toContain("/@vite/client");
  expect(await get("/main.js")).toContain("/style.css");
  const [, token] = /wsToken = "(.*?)"/.exec(await get("/@vite/client"));
  const socket = new WebSocket(`${url.replace("http", "ws")}/?token=${token}`, "vite-hmr");
  onTestFinished(() => socket.close());
  const updated = [];
  socket.addEventListener("message", ({ data }) => {
    for (const { path } of JSON.parse(data).updates ?? []) updated.push(path);
  });
  await once(socket, "message");
  return updated;
}

test.skipIf(!hasBubblewrap)(
  "a Vite app keeps its orders through an edit, its undo, and a move to a new machine",
  async () => {
    const agent = await startAgent();
    onTestFinished(async () => {
      await closeAllSandboxes();
      await agent.stop();
    });
    const errors = [];
    const mount = { directory: tempDir() };
    const expose = [MODULES, dirname(process.execPath)];
    // With no save by the clock, the orders are still unsaved when the turn begins.
    const provider = { type: "bubblewrap", expose, autosaveMs: 600_000 };
    const newMachine = () => {
      const managerConfig = { cacheRoot: tempDir(), checkoutRoot: tempDir(), onError: (error) => errors.push(error) };
      const factory = acceleratedFsSandbox({ mount, managerConfig, provider });
      agent.use(() => factory);
      return factory;
    };

    const first = newMachine();
    const [fs, shell] = [await first.filesystem(), await first.shell()];
    for (const name of readdirSync(APP)) await write(fs, `/workspace/${name}`, readFileSync(join(APP, name), "utf8"));
    await shell.spawn(`${process.execPath} ${MODULES}/vite/bin/vite.js`, { service: "shop" });
    const app = await visit(shell);
    const updated = await openPage(app);
    expect(await app.get("/style.css")).toContain("teal");
    for (const item of ITEMS.slice(0, 20)) await app.get(`/orders/${item}`, { method: "POST" });
    const { startedAt } = await app.orders();

    // The last five come from the turn's own command, so that its commit holds them.
    const post = `exec 3<> /dev/tcp/127.0.0.1/5173; printf 'POST /orders/%s HTTP/1.0\\r\\n\\r\\n' $item >&3; grep -q $item <&3`;
    const look = bash(`cat style.css; for item in ${ITEMS.slice(20).join(" ")}; do ${post}; done`);
    const results = await agent.send("ann", edit("style.css", "teal", "plum"), look);
    expect(results).toEqual([ok(expect.any(String)), ok(expect.stringContaining("plum"))]);
    await until(() => updated.includes("/style.css"));
    expect(await app.get("/style.css")).toContain("plum");

    const { turn } = (await fs.history()).find(({ tags }) => tags).tags;
    updated.length = 0;
    const undone = await fs.revert({ tags: { turn } });
    expect(undone).toMatchObject({ applied: true, conflicts: [], changes: [{ path: "/workspace/style.css" }] });
    expect(undone.skipped).toContain("/workspace/shop.db-wal");
    await until(async () => updated.includes("/style.css") && (await app.get("/style.css")).includes("teal"));
    expect(await app.orders()).toEqual({ items: ITEMS, startedAt });
    await first.close();

    const second = newMachine();
    expect(await agent.send("ann", bash("cat style.css"))).toEqual([ok(expect.stringContaining("teal"))]);
    const moved = await visit(await second.shell());
    const after = await moved.orders();
    expect(after.items).toEqual(ITEMS);
    expect(after.startedAt).not.toBe(startedAt);
    expect(await moved.get("/style.css")).toContain("teal");
    expect(errors).toEqual([]);
  },
);
