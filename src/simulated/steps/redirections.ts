import type { CommandNode } from "just-bash";
import { logCaught } from "../../debug.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import { reasonOf } from "../commands/reasons.ts";
import { type Channel, FixedInput, NOTHING, OpenFolder } from "../streams/channel.ts";
import { type OpenMode, pathBehind } from "../streams/open-files.ts";
import { expandText, expandWords } from "../words/expand.ts";
import { textToBytes, toBuffer } from "../workarounds/raw-bytes.ts";
import { CommandError } from "./errors.ts";
import { asChildError, statusOfError } from "./guard.ts";
import type { Shell } from "./shell.ts";

type Redirection = CommandNode["redirections"][number];
type Replaced = [fd: number, channel: Channel | undefined][];

const MOST_DESCRIPTORS = 1024;

/**
 * Runs `work` with the descriptors changed. just-bash instead writes a command's gathered output when it has ended, so
 * `2>&1` cannot interleave, and gives each command of a group all of its input. With `isKept`, as for `exec`, they stay.
 * `isForked` says that bash expands them in a child.
 */
export async function withRedirections(
  shell: Shell,
  redirections: Redirection[],
  work: () => Promise<number>,
  { isKept = false, isForked = false } = {},
): Promise<number> {
  const replaced: Replaced = [];
  try {
    try {
      for (const redirection of redirections) await redirect(shell, redirection, replaced);
    } catch (error) {
      throw isForked ? asChildError(shell, error) : error;
    }
    if (isKept) for (const [, channel] of replaced.splice(0)) await channel?.release();
    const status = await work();
    // A file that cannot be stored fails its command.
    if (shell.run.files.hasUnstored && replaced.some(([fd]) => shell.descriptors.find(fd)?.kind === "file"))
      await shell.run.files.flush();
    return status;
  } catch (error) {
    logCaught(error);
    return await statusOfError(shell, error as Error);
  } finally {
    for (const [fd, channel] of replaced.reverse()) await shell.descriptors.restore(fd, channel);
  }
}

/** Opens a file, a device or another descriptor by its path. Errors are the filesystem's. */
export async function openFile(shell: Shell, name: string, mode: OpenMode): Promise<Channel> {
  const { run } = shell;
  const { tree, real: files } = shell.files;
  const open = shell.descriptors.at(shell.path(name));
  // Linux opens the file behind `/dev/stdout` anew, and so empties it.
  const path = pathBehind(open) ?? shell.path(name);
  if (open && path === shell.path(name)) return open;
  const real = await (mode.writes ? tree.writable(path) : tree.readable(path));
  const linked = shell.descriptors.at(real);
  if (linked) return linked;
  if (mode.writes) await files[mode.appends || mode.reads ? "appendFile" : "writeFile"](real, NOTHING);
  const checkWritten = (total: number): void => {
    if (total > run.limits.maxStringLength) throw run.limit("file size", "maxStringLength");
  };
  const status = mode.reads ? await files.stat(real) : undefined;
  if (status?.type === "directory") return new OpenFolder(path);
  return run.files.open(real, status, { ...mode, checkWritten });
}

/** Gives an error about a path in bash's words. */
export async function naming<T>(name: string, call: Promise<T>): Promise<T> {
  try {
    return await call;
  } catch (error) {
    throw reasonOf(error) ? new CommandError(`${name}: ${reasonOf(error)}`) : error;
  }
}

async function redirect(
  shell: Shell,
  { fd: given, fdVariable, operator, target }: Redirection,
  replaced: Replaced,
): Promise<void> {
  const { descriptors, variables } = shell;
  const put = async (
    channel: Channel | undefined,
    fd: number = given ?? (operator.startsWith("<") ? 0 : 1),
  ): Promise<void> => {
    if (fd >= MOST_DESCRIPTORS) throw new CommandError(`${fd}: Bad file descriptor`);
    if (!fdVariable) replaced.push([fd, descriptors.swap(fd, channel)]);
    else if (!channel) await descriptors.swap(Number(variables.get(fdVariable)), undefined)?.release();
    else {
      const free = descriptors.firstFree(10, 1);
      descriptors.swap(free, channel);
      variables.set(fdVariable, String(free));
    }
  };
  const input = (text: string): Promise<void> => put(new FixedInput(toBuffer(textToBytes(text))));
  if (target.type === "HereDoc") {
    // respell.ts has made a here-string of each document that expands.
    const text = await expandText(shell, target.content.parts);
    return input(target.stripTabs ? text.replace(/^\t+/gm, "") : text);
  }
  if (operator === "<<<") return input(`${await expandText(shell, target.parts)}\n`);

  const [name, second] = await expandWords(shell, [target]);
  if (name === undefined || second !== undefined) {
    const [part] = target.parts.filter(({ type }) => type !== "Literal");
    const shown = part?.type === "ParameterExpansion" ? `$${part.parameter}` : await expandText(shell, target.parts);
    throw new CommandError(`${shown}: ambiguous redirect`);
  }
  if (operator === ">&" || operator === "<&") {
    if (name === "-") return put(undefined);
    const [, from, moves] = /^(\d+)(-?)$/.exec(name) ?? [];
    if (from) {
      const channel = descriptors.find(Number(from));
      if (!channel) throw new CommandError(`${from}: Bad file descriptor`);
      await put(channel);
      return moves ? put(undefined, Number(from)) : undefined;
    }
    if (operator === "<&" || (given ?? 1) !== 1) throw new CommandError(`${name}: ambiguous redirect`);
  }

  const mode = { reads: operator.startsWith("<"), writes: operator !== "<", appends: operator.endsWith(">>") };
  if (shell.state.options.noclobber && /^(?:&?>|>&)$/.test(operator) && !descriptors.at(shell.path(name))) {
    const found = await unlessPathError(shell.files.tree.stat(shell.path(name)));
    if (found?.type === "file") throw new CommandError(`${name}: cannot overwrite existing file`);
  }
  const channel = await naming(name, openFile(shell, name, mode));
  await put(channel);
  if (operator.includes("&")) await put(channel, 2);
}
