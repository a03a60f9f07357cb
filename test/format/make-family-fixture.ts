// Made test/fixtures/ca17879 with that commit's build. A fixture is never made again: it stands for what users have stored.
// For a later release: node test/format/make-family-fixture.ts PATH/TO/ITS/dist test/fixtures/COMMIT
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { FAMILY, readWhole } from "./family.ts";

const [dist, target] = process.argv.slice(2).map((path) => resolve(path));
const { S3CachedFsManager } = await import(join(dist, "index.js"));
const { WorkspaceShell } = await import(join(dist, "shell.js"));

const newManager = () => new S3CachedFsManager({ cacheRoot: mkdtempSync(join(tmpdir(), "fixture-")), cacheBytes: 0 });
const store = { directory: join(target, "store") };
const config = { ...store, name: "fixture", leaseMs: 1000, history: { keepMs: Number.POSITIVE_INFINITY } };
const manager = newManager();

const parent = await manager.mount({ ...config, prefix: "parent" });
await parent.batch(
  async (fs) => {
    await fs.mkdir("/workspace/src", { recursive: true });
    await fs.writeFile("/workspace/list", "a\nb\nc\nd\ne\nf\ng\n");
    await fs.writeFile("/workspace/src/large", Array.from({ length: 60_000 }, (_, n) => `row ${n % 997}\n`).join(""));
    await fs.writeFile("/workspace/src/日本語", new Uint8Array([0, 255, 254, 10]), { mode: 0o600 });
    await fs.link("/workspace/src/日本語", "/workspace/hard");
    await fs.symlink("src/large", "/workspace/soft");
    await fs.writeFile("/workspace/setting", "base\n");
  },
  { label: "seed", tags: { turn: "1", user: "ünï" } },
);
await parent.snapshot("base");

const fork = await manager.mount({ ...config, prefix: "merged-fork", from: { prefix: "parent", snapshot: "base" } });
const forkShell = new WorkspaceShell({ filesystem: fork });
await forkShell.exec("sed -i s/g/G/ list; echo new > added; echo fork > setting", { tags: { turn: "f1" } });

const shell = new WorkspaceShell({ filesystem: parent });
await shell.exec("sed -i s/a/A/ list; echo more >> src/large", { tags: { turn: "2", toolCall: "call-1" } });
await parent.merge(fork);
// A second merge must start from the first, and so bring neither of these back.
await shell.exec("rm added; echo parent > setting", { tags: { turn: "3" } });
await shell.exec("echo mistake > oops; false", { tags: { turn: "4" } });
await parent.revert({ tags: { turn: "4" } });
await (await shell.spawn("echo built > out", { tags: { turn: "5" } })).wait();
await parent.snapshot("merged");
await forkShell.exec("echo later > unmerged", { tags: { turn: "f2" } });

await manager.copy({ ...store, prefix: "parent" }, { ...store, prefix: "copy" });
await manager.copy({ ...store, prefix: "merged-fork" }, { ...store, prefix: "copy-of-fork" });
await manager.close();

const reader = newManager();
const expected = {};
for (const prefix of FAMILY) expected[prefix] = await readWhole(reader, { ...store, prefix });
await reader.close();
writeFileSync(join(target, "expected.json"), `${JSON.stringify(expected, null, 1)}\n`);
