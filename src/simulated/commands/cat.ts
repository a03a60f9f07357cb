import { allSettled } from "../../debug.ts";
import { openFile } from "../steps/redirections.ts";
import { type Channel, Device, endlessOutput } from "../streams/channel.ts";
import { FileHandle } from "../streams/open-files.ts";
import { type Bytes, fromBuffer } from "../workarounds/raw-bytes.ts";
import { type Call, READ_AT_ONCE, type Tool } from "./call.ts";
import { quoteIfOdd } from "./wording.ts";

function shown(byte: string): Bytes {
  const code = byte.charCodeAt(0);
  const low = code & 127;
  return (
    (code > 127 ? "M-" : "") +
    (low < 32 || low === 127 ? `^${String.fromCharCode(low ^ 64)}` : String.fromCharCode(low))
  );
}

/** Gives each part of the input as the options show it. A line may span parts, and files. */
function formatterOf({ options }: Call): ((bytes: Bytes) => Bytes) | undefined {
  if (options.given.every(({ name }) => name === "u")) return undefined;
  const [showsAll, showsEnds, showsTabs] = [
    options.has("v", "A", "e", "t"),
    options.has("E", "A", "e"),
    options.has("T", "A", "t"),
  ];
  let [number, blanks, isAtStart] = [0, 0, true];
  return (bytes) =>
    bytes.replace(/([^\n]*)(\n?)/g, (line, text: string, end: string) => {
      if (line === "") return line;
      const isBlank = isAtStart && text === "";
      blanks = isBlank ? blanks + 1 : 0;
      if (blanks > 1 && options.has("s")) return "";
      const isNumbered = isAtStart && (options.has("b") ? !isBlank : options.has("n"));
      isAtStart = end !== "";
      let body = showsAll ? text.replace(/[^\t -~]/g, shown) : showsEnds && end ? text.replace(/\r$/, "^M") : text;
      if (showsTabs) body = body.replaceAll("\t", "^I");
      return `${isNumbered ? `${String(++number).padStart(6)}\t` : ""}${body}${end && showsEnds ? "$" : ""}${end}`;
    });
}

/** just-bash's `cat` holds all its files at once, and needs the end of its input before it prints. */
export const cat: Tool = {
  name: "cat",
  options: "A|show-all b|number-nonblank e E|show-ends n|number s|squeeze-blank t T|show-tabs u v|show-nonprinting",
  async run(call) {
    const format = formatterOf(call);
    const output = call.parent.descriptors.find(1);
    const write = (data: Buffer): void => call.write(format ? format(fromBuffer(data)) : data);
    for (let start = 0; start < call.inputs.length; start += READ_AT_ONCE) {
      const names = call.inputs.slice(start, start + READ_AT_ONCE);
      // Several are fetched at once, since a cold file costs a request.
      const small = names.map((name) => call.readIfSmall(name));
      await allSettled(small);
      for (const [index, name] of names.entries()) {
        await call.attempt(quoteIfOdd(name), async () => {
          const data = await small[index];
          // The output may have been empty when it was fetched, and have grown since.
          const mayHaveBytes = call.hasWritten || data?.length !== 0;
          if (output instanceof FileHandle && mayHaveBytes && (await isSameFile(call, name, output))) {
            return call.fail(`${name}: input file is output file`);
          }
          if (data) return write(data);
          const channel = call.channelOf(name);
          if (channel instanceof Device && channel.isEndless && call.keepsOutput) throw endlessOutput();
          // What could only end at the limit is refused unread.
          if (!channel && call.keepsOutput) call.checkRoom((await call.tree.stat(call.path(name))).size);
          for await (const part of call.chunks(name)) {
            write(part);
            await call.drain();
          }
        });
      }
      await call.drain();
    }
  },
};

async function isSameFile(call: Call, name: string, { inode }: FileHandle): Promise<boolean> {
  const stdin = call.parent.descriptors.find(0);
  if (name === "-") return stdin instanceof FileHandle && stdin.inode === inode && (call.hasWritten || inode.size > 0);
  return call.isOutputFile(name);
}

/** just-bash's `tee` writes only when its input has ended. */
export const tee: Tool = {
  name: "tee",
  options: "a|append i|ignore-interrupts p",
  async run(call) {
    const { parent } = call;
    const files = new Map<Channel, string>();
    try {
      for (const name of call.operands) {
        const file = await call.attempt(quoteIfOdd(name), () =>
          openFile(parent, name, { writes: true, appends: call.options.has("a") }),
        );
        if (file) files.set(file.hold(), name);
      }
      const save = async (data: Buffer): Promise<void> => {
        for (const [file, name] of files) await call.attempt(name, async () => file.write(data, parent.process));
      };
      // Where a quota may refuse it, each file gets one write, so that a refusal leaves the old file.
      const held: Buffer[] | undefined = parent.run.services.writesSucceed ? undefined : [];
      let heldBytes = 0;
      try {
        for await (const part of call.chunks("-")) {
          call.write(part);
          await call.drain();
          if (held) {
            heldBytes += part.length;
            parent.run.checkLength(heldBytes);
            held.push(part);
          } else await save(part);
        }
      } finally {
        if (held?.length) await save(Buffer.concat(held));
      }
    } finally {
      for (const [file, name] of files) await call.attempt(name, async () => file.release());
    }
  },
};
