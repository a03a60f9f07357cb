import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { runSearch, type SearchRequest, type SearchResult, stdinUse } from "../../search/run-command.ts";
import { NOTHING } from "../streams/channel.ts";
import { pathBehind } from "../streams/open-files.ts";
import { isControlError } from "../workarounds/internals.ts";
import { withRawBytes } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";
import { hasSingleBytes } from "./posix-regex.ts";

/** What only the interpreter has: its descriptors, and the files that just-bash makes up. */
const OWN_PATH = /\/dev\/(?:fd\/|std)|^\/(?:proc|bin|usr\/bin)(?:\/|$)/;

/** In arguments that are joined by NULs. */
const FORCES_COLOR = /(?:^|\0)--colou?r[=\0](?:always|yes|force|ansi)(?:\0|$)/;

async function search(call: Call, request: SearchRequest, staysHere: boolean): Promise<SearchResult> {
  const { run, process } = call.parent;
  try {
    // The server knows only what is stored.
    if (!staysHere && run.files.hasUnstored) await run.files.flush();
    return await (staysHere ? runSearch(request, call.tree, () => process.check()) : run.services.search(request));
  } catch (error) {
    if (isControlError(error) || (staysHere && !(error instanceof FsError))) throw error;
    logCaught(error);
    // Exit code 1 would read as "no match".
    return { stdout: "", stderr: `${call.name}: ${(error as Error).message}\n`, exitCode: 2 };
  }
}

/** Stdin as runs of whole lines, as it arrives. */
async function* batches(call: Call): AsyncGenerator<Buffer> {
  let open: Buffer[] = [];
  let length = 0;
  let isBinary = false;
  for await (const part of call.chunks("-")) {
    // grep judges binary data by what it has read, and not by single lines.
    isBinary ||= part.includes(0);
    const end = isBinary ? 0 : part.lastIndexOf(10) + 1;
    if (end > 0) {
      call.channelOf("-")?.unread(part.subarray(end));
      yield Buffer.concat([...open, part.subarray(0, end)]);
      [open, length] = [[], 0];
      continue;
    }
    open.push(part);
    length += part.length;
    call.checkRoom(length);
  }
  yield Buffer.concat(open);
}

/** Files are searched where their blocks are, and pipes right here. */
export const searchTools: Tool[] = (["grep", "egrep", "fgrep", "rg"] as const).map((program) => ({
  name: program,
  failure: 2,
  async run(call) {
    const { parent } = call;
    const args = call.args.map(withRawBytes);
    // It runs a command for each file, which only just-bash's can.
    if (program === "rg" && args.some((arg) => /^--pre(=|$)/.test(arg))) return call.adopt(await call.builtin(args));
    if (FORCES_COLOR.test(args.join("\0"))) parent.noticeLack(program, "colored output", "it was printed plain");
    const { cwd, limits } = call.context;
    const maxOutputBytes = Math.min(limits.maxOutputSize, limits.maxStringLength);
    const channel = parent.descriptors.find(0);
    const hasStdin = channel !== undefined && channel.kind !== "device";
    const outputPath = pathBehind(parent.descriptors.find(1));
    const singleBytes = hasSingleBytes(call);
    const request = { program, args, cwd, hasStdin, stdin: NOTHING, maxOutputBytes, singleBytes, outputPath };
    const use = stdinUse(request);
    const staysHere = use.isOnlyInput || [cwd, ...args].some((arg) => OWN_PATH.test(arg));
    const answer = async (stdin: Buffer): Promise<number> => {
      const { stdout, stderr, exitCode } = await search(call, { ...request, stdin }, staysHere);
      if (exitCode === 2) parent.run.services.notices.addRefusalsIn(stderr);
      call.warn(stderr);
      call.write(stdout);
      return exitCode;
    };

    if (!use.batches) {
      call.exitCode = await answer(use.reads ? await parent.readAll(parent.descriptors.get(0)) : NOTHING);
      return;
    }
    const held: Buffer[] = [];
    let [matches, heldBytes] = [0, 0];
    call.exitCode = 1;
    for await (const batch of batches(call)) {
      if (use.batches === "apart" || use.batches === "until-match") {
        const exitCode = await answer(batch);
        if (exitCode !== 1) call.exitCode = exitCode;
        if (exitCode === 2 || (exitCode === 0 && use.batches === "until-match")) return;
        await call.drain();
        continue;
      }
      held.push(batch);
      heldBytes += batch.length;
      call.checkRoom(heldBytes);
      matches += Number((await search(call, { ...request, args: ["-c", ...args], stdin: batch }, true)).stdout);
      if (matches >= use.batches) break;
    }
    if (held.length === 0) return;
    const stdin = Buffer.concat(held);
    call.exitCode = await answer(stdin);
    // GNU's grep leaves what follows its last match in a file to the next command.
    if (program === "rg" || matches < Number(use.batches) || channel?.kind !== "file") return;
    const { stdout } = await search(call, { ...request, args: ["-anb", ...args], stdin }, true);
    const offset = Number(/^\d+:(\d+):/.exec(stdout.slice(stdout.lastIndexOf("\n", stdout.length - 2) + 1))?.[1]);
    channel.unread(stdin.subarray(stdin.indexOf(10, offset) + 1 || stdin.length));
  },
}));
