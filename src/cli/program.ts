import { Command, CommanderError, Option } from "commander";
import { logCaught } from "../debug.ts";
import { FsError, hasCode } from "../errors.ts";
import { parseCount, parseDuration, parseHostPath, parseLocation, parseName } from "./arguments.ts";
import { cat } from "./commands/cat.ts";
import { check } from "./commands/check.ts";
import { config } from "./commands/config.ts";
import { copy } from "./commands/copy.ts";
import { destroy } from "./commands/destroy.ts";
import { diff } from "./commands/diff.ts";
import { doctor } from "./commands/doctor.ts";
import { exec } from "./commands/exec.ts";
import { exportFiles } from "./commands/export.ts";
import { fork } from "./commands/fork.ts";
import { gc } from "./commands/gc.ts";
import { importFiles } from "./commands/import.ts";
import { kill } from "./commands/kill.ts";
import { log } from "./commands/log.ts";
import { logs } from "./commands/logs.ts";
import { ls } from "./commands/ls.ts";
import { mcp } from "./commands/mcp.ts";
import { merge } from "./commands/merge.ts";
import { prune } from "./commands/prune.ts";
import { ps } from "./commands/ps.ts";
import { restore } from "./commands/restore.ts";
import { revert } from "./commands/revert.ts";
import { runProgram, withProgramApart } from "./commands/run.ts";
import { shell } from "./commands/shell.ts";
import { show } from "./commands/show.ts";
import { snapshot } from "./commands/snapshot.ts";
import { status } from "./commands/status.ts";
import { ui } from "./commands/ui.ts";
import { wait } from "./commands/wait.ts";
import { examples } from "./define-command.ts";
import { ClosedPipe, Interrupted, UsageError } from "./failures.ts";
import { tell, visible } from "./output.ts";

const COMMANDS = [
  shell,
  exec,
  runProgram,
  ps,
  logs,
  wait,
  kill,
  mcp,
  importFiles,
  exportFiles,
  cat,
  log,
  show,
  diff,
  ui,
  restore,
  revert,
  snapshot,
  fork,
  merge,
  status,
  config,
  gc,
  check,
  destroy,
  ls,
  prune,
  copy,
  doctor,
];
const MISUSE = 2;

export async function run(argv: string[], version: string): Promise<void> {
  // A failed write is reported to its own callback; without a listener it would also crash the process.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", logCaught);
  try {
    const program = createProgram(version);
    await program.parseAsync(withProgramApart(argv, program), { from: "user" });
  } catch (error) {
    logCaught(error);
    if (!(error instanceof ClosedPipe)) process.exitCode = explain(error);
  }
}

function createProgram(version: string): Command {
  const program = new Command("s3cfs")
    .description("Work with an agent's durable workspace, in an S3 bucket or a local folder.")
    .version(version)
    .addOption(
      new Option("-w, --workspace <workspace>", "s3://bucket/prefix, or a local folder")
        .env("S3CFS_WORKSPACE")
        .default(parseLocation(".s3cfs"), "./.s3cfs")
        .argParser(parseLocation),
    )
    .option("--prefix <prefix>", "the workspace's prefix, where a folder or bucket holds several", parseName)
    .option("--endpoint <url>", "the S3 server, if not AWS (default: $AWS_ENDPOINT_URL)")
    .addOption(new Option("--endpoint-url <url>").hideHelp().conflicts("endpoint"))
    .option("--region <region>", "the bucket's region (default: $AWS_REGION)")
    .option(
      "--kms-key-id <key>",
      "encrypt what is written to the bucket under this KMS key, which the workspace then remembers",
    )
    .option("--profile <name>", "a profile of the AWS configuration files (default: $AWS_PROFILE)", parseName)
    .option("--cache-dir <dir>", "the cache's folder (default: s3cfs in the user's cache folder)")
    .option("--cache-size <MiB>", "how much the cache may keep (default: 1024)", parseCount)
    .option(
      "--checkout-dir <dir>",
      "where real programs get their files (default: in the user's data folder)",
      parseHostPath,
    )
    .option("--checkout-size <MiB>", "how much idle checkouts may keep (default: 10240)", parseCount)
    .option(
      "--store-timeout <duration>",
      "how long to retry a store that does not answer (default: 30s)",
      parseDuration,
    )
    .option("--wait <duration>", "how long to wait for another writer (default: 0)", parseDuration)
    .option("--json", "print the result as JSON")
    .addHelpText(
      "after",
      examples([
        "s3cfs import ./project",
        "s3cfs exec 'grep -rn TODO .'",
        "s3cfs run -- npm test",
        "s3cfs log -w s3://my-bucket/agents/alice",
        "s3cfs help diff",
      ]),
    )
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: (text, write) => write(`s3cfs: ${visible(text.replace(/^error: /, ""), "\n")}`) })
    .showHelpAfterError("Run 's3cfs --help' for usage.")
    .exitOverride();
  for (const command of COMMANDS) {
    command.copyInheritedSettings(program);
    program.addCommand(command.showHelpAfterError(`Run 's3cfs ${command.name()} --help' for usage.`));
  }
  return program;
}

/** Says what went wrong, and gives the exit code. Only a fault of our own comes with its stack. */
function explain(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : MISUSE;
  if (!(error instanceof Error)) throw error;
  const expected = "code" in error || [FsError, UsageError, Interrupted].some((kind) => error instanceof kind);
  if (expected) tell(`s3cfs: ${error.message}`);
  else process.stderr.write(`s3cfs: ${visible(error.stack ?? error.message, "\n")}\n`);
  if (hasCode(error, "EBUSY"))
    tell("Add --wait 1m to wait for it; shell, exec and run can look beside it with --readonly.");
  if (error instanceof Interrupted) return error.exitCode;
  return error instanceof UsageError ? MISUSE : 1;
}
