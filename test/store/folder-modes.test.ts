import { chmodSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { tempDir } from "../support/temp.ts";
import { machine } from "../workspace/helpers.ts";

const umask = process.umask(0);
afterAll(() => void process.umask(umask));

const modeOf = (path: string) => (statSync(path).mode & 0o777).toString(8);
const under = (folder: string) => readdirSync(folder, { recursive: true }).map((name) => join(folder, String(name)));
const modesUnder = (folder: string) => [...new Set(under(folder).map(modeOf))].sort();

function folderOfMode(mode: number) {
  const directory = tempDir();
  chmodSync(directory, mode);
  return directory;
}

async function use(config) {
  const fs = await machine().mount(config);
  await fs.writeFile("/large", crypto.getRandomValues(new Uint8Array(65_536)));
  await fs.snapshot(crypto.randomUUID());
  await fs.close();
}

test.each([0o755, 0o775, 0o1777])(
  "a workspace, a fork, a copy and a cache are private in a folder of mode %i",
  async (mode) => {
    const directory = folderOfMode(mode);
    const manager = machine({ cacheRoot: join(directory, "new/cache") });
    await use({ directory });
    await use({ directory: join(directory, "a/new/store"), prefix: "agents/alice" });
    const [{ name: snapshot }] = await (await manager.mount({ directory })).snapshots();
    await use({ directory, prefix: "forks/bob", from: { prefix: "", snapshot } });
    await manager.copy({ directory }, { directory: join(directory, "backup") });
    await manager.close();
    expect(modesUnder(directory)).toEqual(["600", "700"]);
    expect(statSync(directory).mode & 0o7777).toBe(mode);
  },
);

test("a workspace that a group shares stays so", async () => {
  const directory = folderOfMode(0o775);
  await (await machine().mount({ directory })).close();
  for (const path of under(directory)) chmodSync(path, statSync(path).isDirectory() ? 0o775 : 0o664);
  await use({ directory });
  expect(modesUnder(directory)).toEqual(["664", "775"]);
});

test("a new workspace in a setgid folder that its group may write is the group's", async () => {
  const directory = folderOfMode(0o2775);
  await use({ directory, prefix: "agents/alice" });
  expect(modesUnder(directory)).toEqual(["660", "770"]);
});
