import { SIGNALS, signalNamed } from "../steps/process.ts";
import type { Shell } from "../steps/shell.ts";
import type { Tool } from "./call.ts";

const UNIT_SECONDS: Record<string, number> = { "": 1, s: 1, m: 60, h: 3600, d: 86_400 };
/** The longest that a timer holds, which is weeks more than any command may take. */
const LONGEST_MS = 2 ** 31 - 1;

function millisecondsOf(text: string): number {
  const [, number, unit = ""] = /^(\+?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?)([smhd]?)$/.exec(text) ?? [];
  if (!number) throw new Error(`invalid time interval ‘${text}’`);
  return Math.min(
    LONGEST_MS,
    (number.startsWith("inf") ? Infinity : Number(number)) * 1000 * (UNIT_SECONDS[unit] ?? 1),
  );
}

/** just-bash's `sleep` refuses `.5`, and cannot be killed. */
export const sleep: Tool = {
  name: "sleep",
  options: "",
  async run(call) {
    if (call.operands.length === 0) return call.fail("missing operand");
    await call.sleep(
      Math.min(
        LONGEST_MS,
        call.operands.reduce((sum, text) => sum + millisecondsOf(text), 0),
      ),
    );
  },
};

/** just-bash's `timeout` runs its command without the exported variables, and loses its output. */
export const timeout: Tool = {
  name: "timeout",
  options: "s|signal= k|kill-after= preserve-status foreground v|verbose",
  ordered: true,
  failure: 125,
  async run(call) {
    const { options } = call;
    const { run } = call.parent;
    const [duration = "", ...words] = call.operands;
    const signal = signalNamed(options.value("s") ?? "TERM");
    if (words.length === 0) return call.fail("missing operand");
    if (!signal) return call.fail(`${options.value("s")}: invalid signal`);
    const [ms, graceMs] = [millisecondsOf(duration), millisecondsOf(options.value("k") ?? "0")];
    let sent: string | undefined;
    const watch = async ({ process }: Shell): Promise<void> => {
      for (const [delay, next] of [
        [ms, signal],
        [graceMs, "KILL"],
      ] as const) {
        if (delay === 0) return;
        await run.after(delay);
        if (!run.processes.has(process.pid)) return;
        sent = next;
        process.kill(next);
      }
    };
    const status = await call.run(words, { onStart: watch });
    call.exitCode =
      sent === "KILL" ? 128 + SIGNALS.indexOf(sent) : sent && !options.has("preserve-status") ? 124 : status;
  },
};
