import type { ScriptNode, SimpleCommandNode } from "just-bash";
import { newPipe } from "../streams/pipe.ts";
import { bytesToText, fromBuffer } from "../workarounds/raw-bytes.ts";
import { runList } from "./lists.ts";
import { withRedirections } from "./redirections.ts";
import type { Channels, Shell } from "./shell.ts";

function forkFor(shell: Shell, channels: Channels): Shell {
  const { run } = shell;
  if (shell.substitutionDepth >= run.limits.maxSubstitutionDepth)
    throw run.limit("substitution nesting", "maxSubstitutionDepth");
  const child = shell.fork(channels);
  child.substitutionDepth++;
  return child;
}

/** The command of `$(< file)`. */
function fileReading({ statements: [first, second] }: ScriptNode): SimpleCommandNode | undefined {
  const node = !second && first?.pipelines.length === 1 ? first.pipelines[0]?.commands : undefined;
  const [only] = node?.length === 1 ? node : [];
  const isBare = only?.type === "SimpleCommand" && !only.name && only.assignments.length === 0;
  return isBare && only.redirections.length === 1 && only.redirections[0]?.operator === "<" ? only : undefined;
}

/** `$(...)`. just-bash runs it in the same shell, so that its options, functions and `set -e` leak both ways. */
export async function substituteCommand(shell: Shell, script: ScriptNode): Promise<string> {
  const output = shell.run.newCapture();
  const child = forkFor(shell, { 1: output });
  child.state.options.errexit &&= child.state.shoptOptions.inherit_errexit ?? false;
  const reading = fileReading(script);
  const copy = async (): Promise<number> => {
    await child.write(1, await child.readAll(child.descriptors.get(0)));
    return 0;
  };
  const status = await child.live(() =>
    reading ? withRedirections(child, reading.redirections, copy) : runList(child, script.statements),
  );
  if (output.isHeld) await shell.jobs.settle((job) => job.shell.descriptors.has(output));
  shell.process.check();
  shell.state.lastExitCode = shell.substitutionStatus = status;
  const { data } = output;
  const hasNulls = data.includes(0);
  if (hasNulls) await shell.report("warning: command substitution: ignored null byte in input");
  const bytes = hasNulls ? fromBuffer(data).replaceAll("\0", "") : fromBuffer(data);
  let end = bytes.length;
  while (bytes[end - 1] === "\n") end--;
  return bytesToText(bytes.slice(0, end));
}

/** `<(...)` and `>(...)`. Gives the path of the pipe, which is open until the command ends. */
export async function substituteProcess(
  shell: Shell,
  script: ScriptNode,
  direction: "input" | "output",
): Promise<string> {
  const { reader, writer } = newPipe();
  const isInput = direction === "input";
  const child = forkFor(shell, isInput ? { 1: writer } : { 0: reader });
  const channel = isInput ? reader : writer;
  const fd = shell.descriptors.firstFree(63, -1);
  if (fd < 10) throw shell.run.limit("process substitution", "maxFileDescriptors");
  shell.descriptors.swap(fd, channel);
  const waits = shell.run.nextWait();
  const text = script.statements.map(({ sourceText }) => sourceText).join("; ");
  const { ended } = shell.jobs.add(
    child,
    text,
    child.live(() => runList(child, script.statements)),
    isInput ? Date.now() : Infinity,
  );
  shell.substitutions.push({ fd, channel, awaited: isInput ? undefined : ended });
  await Promise.race([ended, waits]);
  return `/dev/fd/${fd}`;
}

/** Bash does not wait for `>(...)`. Here its output is complete before the next command starts. */
export async function endSubstitutions(shell: Shell, kept: number): Promise<void> {
  const ending = shell.substitutions.splice(kept);
  for (const { fd, channel } of ending)
    if (shell.descriptors.find(fd) === channel) await shell.descriptors.restore(fd, undefined);
  for (const { channel, awaited } of ending) if (awaited && !channel.isHeld) await awaited;
}
