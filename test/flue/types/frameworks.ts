import type { WorkspaceSandbox as MastraSandbox, WorkspaceFilesystem } from "@mastra/core/workspace";
import type { Experimental_SandboxSession as Session } from "ai";
import type { Sandbox as BashToolSandbox } from "bash-tool";
import type { WorkspaceSandbox } from "../../../src/adapters/ai/index.ts";
import type { S3CachedFilesystem, S3CachedSandbox } from "../../../src/adapters/mastra/index.ts";

export const session: Session = {} as WorkspaceSandbox;
export const bashTool: BashToolSandbox = {} as WorkspaceSandbox;
export const filesystem: WorkspaceFilesystem = {} as S3CachedFilesystem;
export const sandbox: MastraSandbox = {} as S3CachedSandbox;

type Options<Method> = Method extends (options: infer Given) => unknown ? keyof Given : never;
/** The options of `Theirs` that we would ignore, which assignment does not notice. */
type Ignored<Theirs> = {
  [Name in keyof Theirs & keyof WorkspaceSandbox]: Exclude<Options<Theirs[Name]>, Options<WorkspaceSandbox[Name]>>;
}[keyof Theirs & keyof WorkspaceSandbox];
type None<Names extends never> = Names;

export type NoneIgnored = None<Ignored<Session>>;
// @ts-expect-error: a new option is noticed
export type NewOption = None<Ignored<{ run(options: { command: string; user?: string }): void }>>;

const tty = { cols: 80, rows: 24 };
export async function terminals(ai: WorkspaceSandbox, mastra: S3CachedSandbox): Promise<void> {
  await (await ai.spawn({ command: "sh", stdin: true, tty })).resize(1, 1);
  await (await mastra.processes.spawn("sh", { tty })).resize(1, 1);
}
