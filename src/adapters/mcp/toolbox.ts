import pLimit from "p-limit";
import { FsError } from "../../errors.ts";
import type { WorkspaceShell } from "../../shell/shell.ts";
import { type S3CachedFs, workspaceOf } from "../../workspace/index.ts";
import { AgentFiles } from "../agent-files.ts";
import { asToolCall } from "../tool-calls.ts";
import { bash } from "./bash-tool.ts";
import { edit, read, write } from "./file-tools.ts";
import { FollowedProcesses } from "./followed-process.ts";
import { history, restore } from "./history-tools.ts";
import {
  killProcess,
  listProcesses,
  readProcessOutput,
  startProcess,
  waitForProcess,
  writeProcessInput,
} from "./process-tools.ts";
import { revert } from "./revert-tool.ts";
import { globTool, grepTool } from "./search-tools.ts";
import type { Answer, CallContext, Tool } from "./tool.ts";

/** These see the latest commit, and what background processes have written. */
const FILE_TOOLS = [read, write, edit, grepTool, globTool, history, restore, revert];

/** The tools of one workspace, and the rules that hold for their calls. */
export class Toolbox {
  readonly #shell: WorkspaceShell;
  readonly #files: AgentFiles;
  readonly #processes: FollowedProcesses;
  readonly #isReadonly: boolean;
  readonly #tools: Tool[];
  /** Models send several changes at once, and expect them to be made in order. */
  readonly #inTurn = pLimit(1);

  /** `timeoutMs` is for a call of `bash` that names none. */
  constructor(filesystem: S3CachedFs, shell: WorkspaceShell, timeoutMs: number | undefined) {
    this.#shell = shell;
    this.#files = new AgentFiles(filesystem, shell);
    this.#processes = new FollowedProcesses(shell);
    this.#isReadonly = workspaceOf(filesystem).policy.readonly;
    this.#tools = [
      bash(`${shell.describe()} ${this.#about}`, timeoutMs),
      ...FILE_TOOLS,
      ...[startProcess(shell), listProcesses, readProcessOutput, waitForProcess, writeProcessInput],
      killProcess(this.#isReadonly),
    ];
  }

  async instructions(): Promise<string> {
    const cwd = await this.#shell.commandPath(this.#shell.cwd);
    return `These tools share one durable workspace. Commands start in ${cwd}. ${this.#about}`;
  }

  /** Those that the client is told of. */
  get offered(): Tool[] {
    return this.#tools.filter((tool) => !this.#isBarred(tool));
  }

  find(name: string): Tool | undefined {
    return this.#tools.find((tool) => tool.name === name);
  }

  call(tool: Tool, input: unknown, context: CallContext): Promise<Answer> {
    const run = (): Promise<Answer> => this.#run(tool, input, context);
    return tool.changes === "files" ? this.#inTurn(run) : run();
  }

  async #run(tool: Tool, input: unknown, context: CallContext): Promise<Answer> {
    if (this.#isBarred(tool)) throw new FsError("EROFS", "the workspace is served read-only");
    if (context.signal.aborted) return { text: "The call was stopped before it began.", isError: true };
    const run = (): Promise<Answer> =>
      tool.call(input, { ...context, shell: this.#shell, files: this.#files, processes: this.#processes });
    if (!FILE_TOOLS.includes(tool)) return run();
    await workspaceOf(this.#files.filesystem).catchUp();
    return asToolCall(run);
  }

  #isBarred({ changes }: Tool): boolean {
    return this.#isReadonly && changes === "files";
  }

  get #about(): string {
    return this.#isReadonly
      ? "The workspace is read-only: only /tmp can be written, and that is not saved."
      : "Every change is saved as a commit before its call returns: history lists them, and restore and revert undo them.";
  }
}
