import * as v from "valibot";
import { joinLines } from "../../shell/cut-output.ts";
import { SHOWN } from "../shown.ts";
import { aText, defineTool, someSeconds, type Tool } from "./tool.ts";

/** Leaves room for the line with the exit code. */
const OUTPUT = { maxBytes: SHOWN.maxBytes - 32, maxLines: SHOWN.maxLines - 1 };

/** `about` says what the shell is. `timeoutMs` is for a call that names none. */
export function bash(about: string, timeoutMs: number | undefined): Tool {
  const byDefault = timeoutMs === undefined ? "" : ` Default: ${timeoutMs / 1000}.`;
  return defineTool({
    name: "bash",
    description: `Run a bash command in the workspace. Long output is cut to its end, and kept whole in a file. For a command that should go on in the background, use start_process. ${about}`,
    changes: "anything",
    parameters: {
      command: aText("The command, or a script of several lines."),
      timeout: v.optional(someSeconds(`Stop it after this many seconds, with exit code 124.${byDefault}`)),
    },
    async run({ command, timeout }, { shell, signal, onOutput }) {
      const { stdout, stderr, exitCode } = await shell.run(command, {
        signal,
        output: OUTPUT,
        timeoutMs: timeout === undefined ? timeoutMs : timeout * 1000,
        onOutput: onOutput && (({ text }) => onOutput(text)),
      });
      const output = joinLines(stdout, stderr);
      if (exitCode === 0) return output || "(no output)";
      return { text: joinLines(output, `[Exit code ${exitCode}]`), isError: true };
    },
  });
}
