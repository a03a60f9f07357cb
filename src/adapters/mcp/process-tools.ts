import * as v from "valibot";
import { FsError } from "../../errors.ts";
import { unlessAborted } from "../../provider/process-outcome.ts";
import type { WorkspaceProcess } from "../../provider/processes.ts";
import { joinLines } from "../../shell/cut-output.ts";
import { describeStatus, summaryOf } from "../../shell/processes/summary.ts";
import type { WorkspaceShell } from "../../shell/shell.ts";
import type { FollowedProcess } from "./followed-process.ts";
import { head, oneLine } from "./head.ts";
import { type Answer, aCount, aFlag, aText, defineTool, someSeconds, type Tool } from "./tool.ts";

/** Well under the minute after which clients give up on a call. */
const WAIT_SECONDS = 30;
/** From SIGTERM to SIGKILL. */
const KILL_GRACE_SECONDS = 2;

const ID = aText("From start_process or list_processes.");

export function startProcess(shell: WorkspaceShell): Tool {
  const limit = shell.hasLiveStdin ? "never" : "an hour";
  const simulated = shell.hasLiveStdin
    ? ""
    : " In this shell its output comes only when it ends, and with stdin set it starts only once its input is closed. " +
      "Its writes so far go into any commit that is made while it runs, and a revert of that takes them back too.";
  return defineTool({
    name: "start_process",
    description:
      "Start a bash command in the background, such as a server or a long build, and answer with its id at once. " +
      "What it writes is sure to be saved only once a tool has told its exit code. It is stopped when this server " +
      `ends.${simulated}`,
    changes: "anything",
    parameters: {
      command: aText("The command, or a script of several lines. It needs no & at its end."),
      timeout: v.optional(someSeconds(`Stop it after this many seconds, with exit code 124. Default: ${limit}.`)),
      stdin: v.optional(aFlag("Keep its input open for write_process_input. Default: it has no input.")),
    },
    // The call's signal is not passed on, since it would stop the process after the call too.
    async run({ command, timeout, stdin }, { processes, signal }) {
      const options = { timeoutMs: timeout && timeout * 1000, stdin: stdin ? "pipe" : undefined };
      const { handle } = await processes.start(command, options);
      if (!signal.aborted) return `Started process ${handle.id}.`;
      await handle.kill("SIGKILL");
      return { text: `The call was stopped, and so was process ${handle.id}.`, isError: true };
    },
  });
}

export const listProcesses: Tool = defineTool({
  name: "list_processes",
  description:
    "List the background processes that run or have ended lately, newest first: id, start, state and command.",
  changes: "nothing",
  parameters: {},
  async run(_, { shell }) {
    const all = await Promise.all((await shell.listProcesses()).toReversed().map(describe));
    if (all.length === 0) return "No processes.";
    const { shown, lines } = head(all.join(""));
    return lines < all.length ? `${shown}[Output truncated: ${lines} of ${all.length} processes.]` : shown;
  },
});

export const readProcessOutput: Tool = defineTool({
  name: "read_process_output",
  description:
    "Read what a background process has printed since the last look, and whether it still runs, without waiting. " +
    "Long output is cut to its end.",
  changes: "nothing",
  parameters: {
    id: ID,
    offset: v.optional(aCount("Read from this line of its output instead, counted from 1.")),
  },
  run: async ({ id, offset }, { processes, signal }) => report(await processes.find(id), signal, offset),
});

export const waitForProcess: Tool = defineTool({
  name: "wait_for_process",
  description:
    "Wait until a background process has ended and its writes are saved. Answers with its new output and exit code.",
  changes: "nothing",
  parameters: {
    id: ID,
    timeout: v.optional(
      someSeconds(`Stop waiting after this many seconds, and leave it running. Default: ${WAIT_SECONDS}.`),
    ),
  },
  async run({ id, timeout = WAIT_SECONDS }, { processes, signal }) {
    const process = await processes.find(id);
    await process.endsWithin(timeout * 1000, signal);
    return report(process, signal);
  },
});

export const writeProcessInput: Tool = defineTool({
  name: "write_process_input",
  description: "Send text to a background process that was started with stdin set, or close its input.",
  changes: "anything",
  parameters: {
    id: ID,
    text: v.optional(aText("Sent as it is, so end a line with a line break.")),
    close: v.optional(aFlag("Then close its input.")),
  },
  async run({ id, text = "", close }, { processes, signal }) {
    if (text === "" && !close)
      throw new FsError("EINVAL", "there is nothing to do", { cure: "give text, or set close" });
    const { handle } = await processes.find(id);
    // Another's process may be a shell that can do more than this server may.
    if (!processes.isOwn(id)) throw new FsError("EPERM", `process ${id} was not started by this server`);
    if (!processes.hasInput(id)) {
      throw new FsError("EINVAL", `process ${id} has no input`, { cure: "start it with stdin set" });
    }
    // Both are queued at once, so that no other call's text comes between them.
    const sending = Promise.all([text !== "" && handle.write(text), close && handle.end()]).then(() => true);
    if (!(await within(WAIT_SECONDS * 1000, unlessAborted(sending, signal)))) {
      const reason = `process ${id} has not taken the text in ${WAIT_SECONDS} s`;
      throw new FsError("EBUSY", reason, { cure: "it stays queued, so do not send it again" });
    }
    return `Sent ${Buffer.byteLength(text)} bytes to process ${id}${close ? ", and closed its input" : ""}.`;
  },
});

export function killProcess(isReadonly: boolean): Tool {
  return defineTool({
    name: "kill_process",
    description:
      `Stop a background process and all that it started, by SIGTERM and after ${KILL_GRACE_SECONDS} s SIGKILL. ` +
      "What it has written is kept. Answers with its new output and exit code.",
    changes: "processes",
    parameters: { id: ID },
    async run({ id }, { processes, signal }) {
      const process = await processes.find(id);
      if (isReadonly && !processes.isOwn(id))
        throw new FsError("EROFS", `process ${id} was not started by this server, which is read-only`);
      await process.handle.kill("SIGTERM");
      if (!(await process.endsWithin(KILL_GRACE_SECONDS * 1000, signal))) await process.handle.kill("SIGKILL");
      if (!(await process.endsWithin(WAIT_SECONDS * 1000, signal)))
        throw new FsError("EIO", `process ${id} is still running after SIGKILL`);
      const { text, isError } = await process.outcome(signal);
      return { text: joinLines(await process.newOutput(signal), text), isError };
    },
  });
}

/** As with `bash`, an exit code other than 0 is an error. */
async function report(process: FollowedProcess, signal: AbortSignal, offset?: number): Promise<Answer> {
  // First, so that no output follows an exit that has been told.
  const { text, isError, exitCode } = await process.outcome(signal);
  const output = await (offset === undefined ? process.newOutput(signal) : process.outputFrom(offset, signal));
  return { text: joinLines(output || "(no new output)", text), isError: isError || Boolean(exitCode) };
}

async function describe(process: WorkspaceProcess): Promise<string> {
  const { id, command, startedAt, unsaved, failure, ...status } = await summaryOf(process);
  const writes = failure ? `, not saved: ${failure}` : unsaved ? ", unsaved" : "";
  return `${id}  ${startedAt.toISOString()}  ${describeStatus(status)}${writes}  ${oneLine(command)}\n`;
}

/** Undefined if `work` takes longer. */
async function within<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  const expiry = Promise.withResolvers<undefined>();
  const timer = setTimeout(() => expiry.resolve(undefined), ms);
  return Promise.race([work, expiry.promise]).finally(() => clearTimeout(timer));
}
