// A server of the last release. It runs commands and spawns processes, prints their ids, and detaches or waits to be killed.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const { source, config, directory, provider, commands = [], spawns = [], detach } = JSON.parse(process.argv[2]);
process.stdin.on("end", () => process.exit(1)).resume();
const { S3CachedFsManager } = await import(join(source, "index.ts"));
const { WorkspaceShell } = await import(join(source, "exec/index.ts"));
const manager = new S3CachedFsManager(config);
const shell = new WorkspaceShell({ filesystem: await manager.mount({ directory, leaseMs: 500 }), provider });
for (const command of commands) await shell.exec(command);
const ids = [];
for (const command of spawns) {
  const spawned = await shell.spawn(command);
  ids.push(spawned.id);
  for await (const _ of spawned.logs({ follow: true })) break;
}
// It keeps its manifest a moment after a command.
await sleep(50);
if (detach) {
  await shell.close({ detach: true });
  await manager.close();
}
console.log(JSON.stringify(ids));
