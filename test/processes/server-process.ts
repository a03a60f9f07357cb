import { setTimeout as sleep } from "node:timers/promises";
import { S3CachedFsManager } from "../../src/index.ts";
import { ManifestFile } from "../../src/machines/checkout/manifest-file.ts";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { DirectoryStore } from "../../src/storage/store/directory-store.ts";

// A server that takes some steps, prints the ids of what it spawned, and then waits to be killed, unless it has closed.
const { manager: config, directory, provider, steps } = JSON.parse(process.argv[2] as string);
if (provider.connect)
  provider.connect = (await import("../remote/hosted.ts")).hostedService(provider.connect).provider.connect;
const manager = new S3CachedFsManager(config);
const filesystem = await manager.mount({ directory, leaseMs: 1000 });
const shell = new WorkspaceShell({ filesystem, provider });
const ids: string[] = [];
const alive = setInterval(() => {}, 1000);

for (const step of steps) {
  if (step.exec) await shell.exec(step.exec);
  if (step.begin) void shell.exec(step.begin);
  if (step.write) await filesystem.writeFile(`/workspace/${step.write}`, "written");
  if (step.spawn) ids.push((await shell.spawn(step.spawn, step.options)).id);
  if (step.keepManifest) ManifestFile.prototype.save = () => new Promise(() => {});
  if (step.putMs) {
    const { put } = DirectoryStore.prototype;
    DirectoryStore.prototype.put = async function (...args) {
      await sleep(step.putMs);
      return put.apply(this, args);
    };
  }
  if (step.dieAfterPut) {
    const { put } = DirectoryStore.prototype;
    DirectoryStore.prototype.put = async function (...args) {
      const result = await put.apply(this, args);
      if (args[1].length > step.dieAfterPut) process.kill(process.pid, "SIGKILL");
      return result;
    };
  }
  if (step.detach) {
    await shell.close({ detach: true });
    await manager.close();
    clearInterval(alive);
  }
}
console.log(JSON.stringify(ids));
