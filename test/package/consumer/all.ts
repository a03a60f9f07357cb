import { S3CachedFsManager } from "s3-bun-cached-fs";
import { acceleratedFsSandbox } from "s3-bun-cached-fs/flue";
import { workspaceHandler } from "s3-bun-cached-fs/http";
import { AcceleratedJustBashShell } from "s3-bun-cached-fs/just-bash";
import { WorkspaceShell } from "s3-bun-cached-fs/shell";

const manager = new S3CachedFsManager({ cacheRoot: "cache" });
const filesystem = await manager.mount({ directory: "shared-workspace" });
const written = await new AcceleratedJustBashShell({ filesystem }).exec("echo hello | tee file");
const sandbox = await acceleratedFsSandbox({ filesystem }).createSandbox({ id: "agent" });
const read = await sandbox.exec("cat file");
process.stdout.write(written.stdout + read.stdout);
const shell = new WorkspaceShell({ filesystem });
export const revision: number = (await shell.exec("true")).revision;
const page = await workspaceHandler({ authorize: () => ({ filesystem, shell }) })(new Request("http://localhost/"));
if (!page.ok) throw new Error(await page.text());
await manager.close();

// @ts-expect-error: the types are real, and have not fallen back to `any`
export const wrongShell: string = written.exitCode;
// @ts-expect-error: what only the adapters use is not declared
export const hidden: unknown = shell.run;
// @ts-expect-error: nor have these
export const wrongSandbox: string = read.exitCode;
