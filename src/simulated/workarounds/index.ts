import type { Bash, BashExecResult, BashOptions, ExecResult, IFileSystem } from "just-bash";
import { FsError } from "../../errors.ts";
import type { Vfs } from "../../vfs/vfs.ts";
import { asCommand, type Tool } from "../commands/call.ts";
import { ADDED, MENDED } from "../commands/index.ts";
import type { ShellLayout } from "../fs/shell-tree.ts";
import { CommandBoundary, type Execute, withMembers } from "./command-boundary.ts";
import { EndlessInput } from "./endless-input.ts";
import { missingProgram } from "./missing-programs.ts";
import { Notices } from "./notices.ts";
import { withLargeFilesKept } from "./python-files.ts";
import { readable } from "./raw-bytes.ts";
import { ScriptFs } from "./script-fs.ts";
import { mendSyntax } from "./syntax/index.ts";
import { HELPER } from "./syntax/nodes.ts";
import { withCauses } from "./syntax/soft-redirections.ts";

interface Registered {
  execute: Execute;
  trusted?: boolean;
  internalIsExtension?: boolean;
  internalOriginalCommand?: Registered;
}

/** What `Bash` keeps private. A custom command could not give a built-in one other input, nor see all the others. */
interface Internals {
  commands?: Map<string, Registered>;
  logResult?(result: ExecResult): ExecResult;
}

const TOOLS = new Map(MENDED.map((tool) => [tool.name, tool]));
const OWN_VARIABLE = /^__(?:exit_handler|exit_status|job|folders\d+)/;
const OWN_TRACE = /^\++ .*(?:\/bin\/\.mend|__exit_|__folders|shopt -[su] lastpipe).*\n/gm;

/** The workarounds of one script: `fs` goes to `new Bash()`, `install` follows, and `finish` takes the result. */
export class MendedShell {
  readonly #notices = new Notices();
  readonly #endless = new EndlessInput(this.#notices);
  readonly #fs: ScriptFs;
  readonly #canBeKilled: boolean;

  constructor(files: Vfs, layout: ShellLayout, canBeKilled = false) {
    this.#canBeKilled = canBeKilled;
    this.#fs = new ScriptFs(files, layout, (name) => this.#notices.add(missingProgram(name)));
  }

  /** just-bash copies a plain object for each command, method by method, and any other only as it is used. */
  get fs(): IFileSystem {
    return Object.assign(Object.create({}), this.#fs.files);
  }

  install(bash: Bash, options: BashOptions): void {
    const internals = bash as unknown as Internals;
    const { commands, logResult } = internals;
    if (!(commands instanceof Map)) {
      throw new FsError("ENOTSUP", "this version of just-bash is not supported", { cure: "install just-bash 3.6.0" });
    }
    // It decodes output that happens to look like UTF-8 a second time, so `Ã©` would print as `é`.
    internals.logResult = (result) => {
      logResult?.call(bash, { ...result });
      return result;
    };

    const boundary = new CommandBoundary(this.#fs, this.#notices, this.#endless);
    const helper = mendSyntax(bash, this.#fs, boundary, this.#endless);
    bash.registerCommand({ name: HELPER, execute: helper, trusted: false });
    const allowed: readonly string[] | undefined = options.commands;
    const added = ADDED.filter(({ name }) => !commands.has(name) && (allowed?.includes(name) ?? true));
    for (const tool of added)
      bash.registerCommand({ name: tool.name, execute: this.#asCommand(tool), trusted: tool.loadsLibrary ?? false });

    // Each is mended when it is first looked up, since a script uses few.
    const find = commands.get.bind(commands);
    const done = new Set<Registered>();
    commands.get = (name) => {
      const command = find(name);
      if (!command || done.has(command)) return command;
      done.add(command);
      // A custom command keeps its place, and finds ours as `origCommand`.
      this.#mend(name, command.internalIsExtension ? command.internalOriginalCommand : command);
      const { execute } = command;
      const isUsers = options.customCommands?.some((custom) => custom.name === name);
      const lenient: Execute = (args, context) => execute(args, withMembers(context, { fs: this.#fs.lenient }));
      command.execute = boundary.around(name, isUsers ? lenient : execute);
      return command;
    };
  }

  #asCommand(tool: Tool, builtin?: Execute): Execute {
    const ours = asCommand(tool, { builtin, endless: this.#endless, fs: this.#fs });
    if (this.#canBeKilled || !builtin || !tool.mayNotEnd) return ours;
    return (args, context) => (tool.mayNotEnd?.(args) ? builtin : ours)(args, context);
  }

  #mend(name: string, builtin: Registered | undefined): void {
    const tool = TOOLS.get(name);
    if (builtin && tool)
      Object.assign(builtin, {
        execute: this.#asCommand(tool, builtin.execute),
        trusted: tool.loadsLibrary ?? builtin.trusted,
      });
    if (builtin && /^python3?$/.test(name)) builtin.execute = withLargeFilesKept(name, builtin.execute);
  }

  /** `stdout` still holds stand-ins for bytes: see raw-bytes.ts. */
  finish(result: Partial<BashExecResult>): Partial<BashExecResult> {
    const stderr = this.#notices.appendTo(
      withCauses(result.stderr ?? "", this.#fs.failedWrites).replace(OWN_TRACE, ""),
    );
    const env =
      result.env && Object.fromEntries(Object.entries(result.env).filter(([name]) => !OWN_VARIABLE.test(name)));
    return { ...result, stderr: readable(stderr), env };
  }
}
