import type { Command } from "commander";
import { WorkspaceShell } from "../../shell/shell.ts";
import { defineCommand } from "../define-command.ts";
import { UsageError } from "../failures.ts";
import { interruptibleOnce } from "../session.ts";
import { loadParser } from "../shell/just-bash.ts";
import { JustBashLines } from "../shell/just-bash-lines.ts";
import { declareMountOptions, type MountOptions, mountFor } from "../shell/mount.ts";
import { declareProviderOptions, JUST_BASH, type ProviderFlags, providerFor } from "../shell/provider.ts";
import { RealLines } from "../shell/real-lines.ts";
import { Repl } from "../shell/repl.ts";

export const shell: Command = defineCommand<[], MountOptions & ProviderFlags>({
  name: "shell",
  summary: "open an interactive shell in the workspace",
  examples: [
    "s3cfs shell",
    "s3cfs shell --readonly -w s3://my-bucket/agents/alice",
    "s3cfs shell --at 12",
    "s3cfs shell --provider bubblewrap",
  ],
  declare: (command) => declareProviderOptions(declareMountOptions(command), JUST_BASH),
  async run(session, options) {
    if (session.options.json) throw new UsageError("shell has no JSON form; exec has");
    const provider = await providerFor(options, JUST_BASH);
    const parse = provider.type === JUST_BASH ? await loadParser() : undefined;
    const fs = await mountFor(session, options);
    const shell = new WorkspaceShell({ filesystem: fs, provider });
    const { cwd = shell.cwd } = options;
    if (cwd !== shell.cwd) await fs.readdir(cwd);
    const lines = parse ? new JustBashLines(fs, shell, parse, cwd) : new RealLines(shell, cwd);
    const title = options.at === undefined ? `s3cfs${options.readonly ? "(ro)" : ""}` : `s3cfs@${options.at}`;
    await new Repl(fs, lines, title).run(interruptibleOnce());
  },
});
