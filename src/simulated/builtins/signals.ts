import { quoted } from "../../provider/script-text.ts";
import { CommandError } from "../steps/errors.ts";
import type { Job } from "../steps/jobs.ts";
import { SIGNALS, signalNamed } from "../steps/process.ts";
import type { Shell } from "../steps/shell.ts";
import { asWritten } from "../workarounds/hidden-text.ts";
import { Refusal } from "../workarounds/notices.ts";
import { forEach } from "./for-each.ts";
import { optionsOf } from "./options.ts";

const CONDITIONS = [...SIGNALS, "DEBUG", "ERR", "RETURN"];

export async function trap(shell: Shell, args: string[]): Promise<number> {
  const [options, operands] = optionsOf("trap", args, "lp");
  if (options.has("l")) throw new Refusal("trap -l");
  const { handlers } = shell.process;
  const conditionOf = (text: string): string => {
    const condition = signalNamed(text) ?? CONDITIONS.find((name) => name === text.toUpperCase());
    if (!condition) throw new CommandError(`trap: ${text}: invalid signal specification`);
    return condition;
  };
  if (options.has("p") || operands.length === 0) {
    return forEach(shell, operands.length > 0 ? operands : CONDITIONS, (text) => {
      const condition = conditionOf(text);
      const handler = (shell.traps.inherited ?? handlers).get(condition);
      return (
        handler === undefined ||
        shell.print(`trap -- ${quoted(handler)} ${SIGNALS.indexOf(condition) > 0 ? "SIG" : ""}${condition}\n`)
      );
    });
  }
  const [handler = "", ...conditions] =
    operands.length === 1 || /^\d+$/.test(operands[0] ?? "") ? ["-", ...operands] : operands;
  shell.traps.inherited = undefined;
  return forEach(shell, conditions, (text) => {
    const condition = conditionOf(text);
    if (handler === "-") handlers.delete(condition);
    else if (condition === "DEBUG" && handler) throw new Refusal("a trap on DEBUG", "use set -x");
    else handlers.set(condition, handler);
  });
}

export async function kill(shell: Shell, args: string[]): Promise<number> {
  const [first = "", second = ""] = args;
  if (/^-[lL]$/.test(first)) {
    if (!second) throw new Refusal("listing all signals");
    return forEach(shell, args.slice(1), (text) => {
      const answer = /^\d+$/.test(text) ? SIGNALS[Number(text) % 128] : SIGNALS.indexOf(signalNamed(text) ?? "");
      if (answer === undefined || answer === -1) throw new CommandError(`kill: ${text}: invalid signal specification`);
      return shell.print(`${answer}\n`);
    });
  }
  const [given, count] = /^-[sn]$/.test(first) ? [second, 2] : /^-[^-]/.test(first) ? [first.slice(1), 1] : ["TERM", 0];
  const signal = signalNamed(given);
  if (!signal) throw new CommandError(`kill: ${given}: invalid signal specification`);
  if (/^(?:STOP|TSTP|TTIN|TTOU)$/.test(signal)) throw new Refusal("suspending a process");
  const targets = args.slice(count).filter((arg) => arg !== "--");
  if (targets.length === 0)
    throw new CommandError("kill: usage: kill [-s sigspec | -n signum | -sigspec] pid | jobspec ...", 2);
  const status = await forEach(shell, targets, (target) => {
    if (/^(?:0|-\d+)$/.test(target)) throw new Refusal("signalling a process group", "give the pids, or $(jobs -p)");
    if (!/^(?:%.*|\d+)$/.test(target)) throw new CommandError(`kill: ${target}: arguments must be process or job IDs`);
    const process = target.startsWith("%")
      ? shell.jobs.find(target)?.shell.process
      : shell.run.processes.get(Number(target));
    if (!process)
      throw new CommandError(
        target.startsWith("%") ? `kill: ${target}: no such job` : `kill: (${target}) - No such process`,
      );
    process.kill(signal);
  });
  shell.process.check();
  return status;
}

export async function wait(shell: Shell, args: string[]): Promise<number> {
  const [options, names] = optionsOf("wait", args, "fnp:");
  const { jobs, process } = shell;
  const chosen = names.length > 0 ? names.map((name) => jobs.find(name)) : jobs.listed;
  const finish = async (among: Job[]): Promise<number | undefined> => {
    const job = await process.block(Promise.race(among.map((each) => each.ended.then(() => each))), true);
    jobs.listed = jobs.listed.filter((other) => other !== job);
    if (job && options.has("p")) shell.variables.set(options.get("p") as string, String(job.shell.process.pid));
    return job?.status;
  };
  const interrupted = (): number => 128 + SIGNALS.indexOf(process.pending[0] ?? "");
  if (options.has("n")) {
    const known = chosen.filter((job) => job !== undefined);
    return known.length === 0 ? 127 : ((await finish(known)) ?? interrupted());
  }
  let status: number | undefined = 0;
  for (const [index, job] of chosen.entries()) {
    const name = names[index] ?? "";
    if (!job)
      await shell.report(
        `wait: ${name.startsWith("%") ? `${name}: no such job` : `pid ${name} is not a child of this shell`}`,
      );
    status = job ? await finish([job]) : 127;
    if (status === undefined) return interrupted();
  }
  return names.length > 0 ? status : 0;
}

export async function jobs(shell: Shell, args: string[]): Promise<number> {
  const [options] = optionsOf("jobs", args, "lprs");
  const all = [...shell.jobs.inherited, ...shell.jobs.listed];
  for (const [index, { number, text, status, shell: child }] of all.entries()) {
    if (options.has("s") || (status !== undefined && (options.has("r") || options.has("p")))) continue;
    const state = status === undefined ? "Running" : status === 0 ? "Done" : `Exit ${status}`;
    const mark = ["+", "-"][all.length - 1 - index] ?? " ";
    const { pid } = child.process;
    const line = `[${number}]${mark} ${options.has("l") ? pid : ""} ${state.padEnd(24)}${asWritten(text)}${status === undefined ? " &" : ""}`;
    await shell.print(`${options.has("p") ? pid : line}\n`);
  }
  shell.jobs.listed = shell.jobs.listed.filter(({ status }) => status === undefined || options.size > 0);
  return 0;
}

export async function disown({ jobs }: Shell, args: string[]): Promise<number> {
  const [options, names] = optionsOf("disown", args, "ahr");
  const chosen = options.has("a") ? jobs.listed : (names.length > 0 ? names : ["%%"]).map((name) => jobs.find(name));
  if (chosen.includes(undefined)) throw new CommandError(`disown: ${names[0] ?? "current"}: no such job`);
  if (!options.has("h")) jobs.listed = jobs.listed.filter((job) => !chosen.includes(job));
  return 0;
}
