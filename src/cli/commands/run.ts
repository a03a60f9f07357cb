import { type Command, InvalidArgumentError } from "commander";
import { scriptOf } from "../../provider/script-text.ts";
import type { ProviderConfig } from "../../shell/options.ts";
import { isServiceName, SERVICE_NAME } from "../../shell/processes/spawn-options.ts";
import { WorkspaceShell } from "../../shell/shell.ts";
import { defineCommand } from "../define-command.ts";
import { UsageError } from "../failures.ts";
import { interruptible, type Session } from "../session.ts";
import { runInForeground } from "../shell/foreground.ts";
import { mountFor } from "../shell/mount.ts";
import { type CommandOptions, declareCommandOptions, runOneCommand } from "../shell/one-command.ts";
import { declareProviderOptions, JUST_BASH, providerFor } from "../shell/provider.ts";

const DEFAULT_PROVIDER = "bubblewrap";

interface RunOptions extends CommandOptions {
  tty: boolean;
  detach?: boolean;
  service?: string;
}

export const runProgram: Command = defineCommand<[string[]], RunOptions>({
  name: "run",
  summary: "run a real program on the workspace, then commit what it changed",
  examples: [
    "s3cfs run -- npm test",
    "s3cfs run --allow registry.npmjs.org -- npm install",
    "s3cfs run --detach -- npm run build",
    "s3cfs run --detach --service web -- npm run dev",
    "s3cfs run --provider local -- bash",
  ],
  declare: (command) =>
    declareProviderOptions(
      declareCommandOptions(command)
        .option("-T, --no-tty", "give the program pipes, also on a terminal")
        .option("-d, --detach", "leave it running, and print its id for logs, wait and kill")
        .option(
          "--service <name>",
          "with --detach: start it again with each new sandbox, until it is killed",
          parseService,
        ),
      DEFAULT_PROVIDER,
    ).argument("<program...>", "a program and its arguments; all that follows its name is its own"),
  async run(session, options, words) {
    if (options.service !== undefined && !options.detach) throw new UsageError("--service needs --detach");
    const provider = await providerFor(options, DEFAULT_PROVIDER);
    if (options.detach) return detach(session, options, provider, scriptOf(words));
    const program = { words, wantsTerminal: options.tty };
    await runOneCommand(session, options, { provider, script: scriptOf(words), program });
  },
});

function parseService(text: string): string {
  if (isServiceName(text)) return text;
  throw new InvalidArgumentError(`Give ${SERVICE_NAME}.`);
}

async function detach(session: Session, options: RunOptions, provider: ProviderConfig, script: string): Promise<void> {
  if (provider.type === JUST_BASH)
    throw new UsageError("just-bash's commands end with s3cfs; --detach needs another provider");
  const shell = new WorkspaceShell({ filesystem: await mountFor(session, options), provider });
  const signal = interruptible();
  // `spawn` tells nothing of its progress, so the checkout is made beforehand.
  if (process.stderr.isTTY && (await runInForeground(shell, ":", { signal })).exitCode !== 0) return;
  const { cwd, timeout: timeoutMs, service } = options;
  const { id } = await shell.spawn(script, { cwd, timeoutMs, service, signal });
  await shell.close({ detach: true });
  await session.show({ id }, () => [id]);
}

/** Puts `--` before the program of `run`. Without it, the parser would take the `--version` of `run git --version`. */
export function withProgramApart(argv: string[], s3cfs: Command): string[] {
  const takesValue = (word: string): boolean =>
    [...s3cfs.options, ...runProgram.options].some(
      ({ required, short, long }) => required && [short, long].includes(word),
    );
  let isRun = false;
  for (let at = 0; at < argv.length && argv[at] !== "--"; at++) {
    const word = argv[at] as string;
    if (word.startsWith("-")) at += takesValue(word) ? 1 : 0;
    else if (isRun) return argv.toSpliced(at, 0, "--");
    else if (word === runProgram.name()) isRun = true;
    else break;
  }
  return argv;
}
