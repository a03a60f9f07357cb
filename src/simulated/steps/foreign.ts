import type { ExecResult } from "just-bash";
import { FixedInput, NOTHING } from "../streams/channel.ts";
import type { Execute, Registered } from "../workarounds/internals.ts";
import { Refusal } from "../workarounds/notices.ts";
import { withLargeFilesKept } from "../workarounds/python-files.ts";
import { type Bytes, fromBuffer, toBuffer } from "../workarounds/raw-bytes.ts";
import { type Members, withMembers } from "../workarounds/with-members.ts";
import type { Shell } from "./shell.ts";

/** These never read their input, and so do not wait for its end. */
const WITHOUT_INPUT = new Set(
  "alias basename chmod clear cp date dirname du expr false help history hostname ln ls mkdir mktemp mv printf pwd readlink rm rmdir seq stat touch tree true unalias which whoami".split(
    " ",
  ),
);

/** A loop gives each of its commands the same input. */
const decoded = new WeakMap<ArrayBufferLike, Bytes>();

function bytesOf(data: Buffer): Bytes {
  if (data.length < 4096 || data.byteOffset + data.length !== data.buffer.byteLength) return fromBuffer(data);
  const known = decoded.get(data.buffer);
  if (known && known.length >= data.length) return known.slice(-data.length);
  decoded.set(data.buffer, fromBuffer(data));
  return bytesOf(data);
}

/** Waits for the end of the shell's input, and leaves it unread. Undefined if it has no end within the limit. */
export async function peekInput(shell: Shell): Promise<Buffer | undefined> {
  const stdin = shell.descriptors.find(0);
  if (!stdin?.isReadable) return NOTHING;
  const data = await stdin.readAll(shell.process, shell.run.limits.maxStringLength);
  if (data) stdin.unread(data);
  return data;
}

/** What is left of the files and here-documents that are open for reading, beyond stdin. */
async function inputsOf(shell: Shell): Promise<Map<number, Bytes>> {
  const inputs = new Map<number, Bytes>();
  for (const [fd, channel] of shell.descriptors) {
    if (fd < 3 || !channel.isReadable || !(channel instanceof FixedInput || channel.kind === "file")) continue;
    const data = await shell.readAll(channel);
    channel.unread(data);
    inputs.set(fd, bytesOf(data));
  }
  return inputs;
}

/**
 * Runs one of just-bash's commands, or one of the user's, in the context that just-bash gives it. Such a command takes
 * its input whole, and returns its output whole. The input is used up only if the command looks at it.
 */
export async function runForeign(
  shell: Shell,
  command: Registered,
  args: string[],
  {
    members = {},
    original,
  }: { members?: Members | undefined; original?: ((args: string[]) => Promise<ExecResult>) | undefined },
): Promise<ExecResult> {
  const { run, state, process } = shell;
  const { name, internalIsExtension: isUsers, internalOriginalCommand } = command;
  const data = members.stdin || (!isUsers && WITHOUT_INPUT.has(name)) ? NOTHING : await peekInput(shell);
  // The user's command may run in the server, which knows only what is stored.
  if (isUsers && run.files.hasUnstored) await run.files.flush();
  let hasRead = false;
  const stdin = (): Bytes => {
    if (!data) throw new Refusal(`giving ${name} an endless input`, "put `head` before it");
    hasRead = true;
    return bytesOf(data);
  };
  const inner = !isUsers && /^python3?$/.test(name) ? withLargeFilesKept(name, command.execute) : command.execute;
  const execute: Execute = async (given, context) => {
    const result = await inner(
      given,
      withMembers(context, { stdin, ...(isUsers ? { fs: shell.files.lenient } : {}), ...members }),
    );
    // A command that runs in the server is sent its input in any case, and says so if it did not look.
    if (result.internalStdinConsumed === 0) hasRead = false;
    return result;
  };
  const ours = original && internalOriginalCommand && { ...internalOriginalCommand, execute: original };
  const mended = { ...command, execute, internalOriginalCommand: ours ?? internalOriginalCommand };

  // Its own interpreter, since a tool may run several at once. just-bash's signal slows it, and so is given only here.
  const signal = AbortSignal.any([process.signal, ...(run.context.state.signal ? [run.context.state.signal] : [])]);
  const fileDescriptors = isUsers ? await inputsOf(shell) : new Map<number, Bytes>();
  const lent = new Map(fileDescriptors);
  const interpreter = run.newInterpreter({ ...state, signal, fileDescriptors }, shell.exec);
  const { commands } = run.context;
  interpreter.ctx.fs = shell.files.files;
  interpreter.ctx.commands = { get: () => mended, has: (other) => commands.has(other), keys: () => commands.keys() };
  const result = await run.inside(() => interpreter.runCommand(`/bin/${name}`, args, [], "", true));
  if (hasRead && data?.length) await shell.descriptors.get(0).readAll(process, Infinity);
  for (const fd of new Set([...lent.keys(), ...fileDescriptors.keys()])) {
    const content = fileDescriptors.get(fd);
    if (content !== lent.get(fd))
      await shell.descriptors
        .swap(fd, content === undefined ? undefined : new FixedInput(toBuffer(content)))
        ?.release();
  }
  process.check();
  return { ...result, stderr: result.stderr.replace(new RegExp(`^/bin/(?=${name.replace(/\W/g, ".")}: )`), "") };
}
