// The server of the tests of systemd. Each request names a workspace and its provider, and one thing to do there.

import { createServer } from "node:http";
import { homedir } from "node:os";
import { json } from "node:stream/consumers";
import { S3CachedFsManager } from "s3-bun-cached-fs";
import { WorkspaceShell } from "s3-bun-cached-fs/shell";

const manager = new S3CachedFsManager();
const shells = new Map();

async function answer({ name, provider, exec, spawn, status, wait, read, close }) {
  const filesystem = await manager.mount({ directory: `${homedir()}/store`, prefix: name, leaseWaitMs: 120_000 });
  if (!shells.has(name)) shells.set(name, new WorkspaceShell({ filesystem, provider }));
  const shell = shells.get(name);
  if (exec) return shell.exec(exec, { timeoutMs: 600_000 });
  if (spawn) return (await shell.spawn(spawn)).id;
  if (status) return (await shell.getProcess(status)).status();
  if (wait) return (await shell.getProcess(wait)).wait();
  if (read) return Buffer.from(await filesystem.readFile(read)).toString();
  if (close) await shell.close().then(() => shells.delete(name));
  return null;
}

createServer(async (request, response) => {
  const result = await answer(await json(request)).catch((error) => ({ error: String(error) }));
  response.end(JSON.stringify(result));
}).listen(8080, "127.0.0.1");

process.once("SIGTERM", async () => {
  await Promise.all([...shells.values()].map((shell) => shell.close({ detach: true })));
  await manager.close();
  process.exit(0);
});
