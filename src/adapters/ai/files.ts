import { logCaught } from "../../debug.ts";
import { FsError, hasCode, pathError } from "../../errors.ts";
import {
  abortSignal,
  anything,
  aString,
  check,
  checkSurplus,
  optionsOf,
  type Schema,
  wholeNumber,
} from "../../options.ts";
import type { AgentFiles } from "../agent-files.ts";
import { asToolCall } from "../tool-calls.ts";
import type { PathOptions, ReadTextOptions, SessionFiles } from "./types.ts";

const PATH = { path: anything, abortSignal };
const OPTIONS: Record<keyof SessionFiles, Schema> = {
  readFile: optionsOf(PATH),
  readBinaryFile: optionsOf(PATH),
  readTextFile: optionsOf({ ...PATH, encoding: aString, startLine: wholeNumber, endLine: wholeNumber }),
  writeFile: optionsOf({ ...PATH, content: anything }),
  writeBinaryFile: optionsOf({ ...PATH, content: anything }),
  writeTextFile: optionsOf({ ...PATH, content: aString, encoding: aString }),
  stat: optionsOf(PATH),
  listDirectory: optionsOf(PATH),
  deleteFile: optionsOf(PATH),
};

export function sessionFiles(files: AgentFiles): SessionFiles {
  const checked = Object.entries(methodsOn(files)).map(([name, method]) => [
    name,
    async (options: unknown, ...surplus: unknown[]) => {
      checkSurplus(surplus, `${name}(options)`);
      check(OPTIONS[name as keyof SessionFiles], options, `the options of ${name}`);
      return asToolCall(() => method(options));
    },
  ]);
  return Object.fromEntries(checked);
}

function methodsOn(files: AgentFiles): SessionFiles {
  /** `null` where there is no such file. A failure of the store is never that. */
  async function ifThere<T>({ abortSignal }: PathOptions, look: () => Promise<T>): Promise<T | null> {
    abortSignal?.throwIfAborted();
    try {
      return await look();
    } catch (error) {
      if (!hasCode(error, "ENOENT", "ENOTDIR")) throw error;
      return logCaught(error) ?? null;
    }
  }

  async function write({ path, abortSignal }: PathOptions, content: string | Uint8Array): Promise<void> {
    abortSignal?.throwIfAborted();
    await files.write(path, content);
  }

  return {
    readFile: (options) =>
      ifThere(options, async () => abortable(await files.readStream(options.path), options.abortSignal)),
    readBinaryFile: (options) => ifThere(options, () => files.read(options.path)),
    readTextFile: (options) =>
      ifThere(options, async () => {
        const encoding = knownEncoding(options.encoding);
        return linesOf(Buffer.from(await files.readForText(options.path)).toString(encoding), options);
      }),
    async writeFile(options) {
      options.abortSignal?.throwIfAborted();
      await files.writeStream(options.path, abortable(options.content, options.abortSignal));
    },
    writeBinaryFile: (options) => write(options, options.content),
    writeTextFile: async (options) => write(options, encode(options.content, knownEncoding(options.encoding))),
    stat: (options) =>
      ifThere(options, async () => {
        const { type, size } = await files.stat(options.path);
        return { type: type === "directory" ? type : "file", size };
      }),
    async listDirectory(options) {
      const at = files.resolve(options.path);
      const status = await ifThere(options, () => files.stat(at));
      if (!status) return null;
      if (status.type !== "directory") throw pathError("ENOTDIR", "scandir", at);
      return files.readdir(at);
    },
    deleteFile: async (options) => (await ifThere(options, () => files.rm(options.path))) !== null,
  };
}

function abortable(stream: ReadableStream<Uint8Array>, signal: AbortSignal | undefined): ReadableStream<Uint8Array> {
  return signal ? stream.pipeThrough(new TransformStream(), { signal }) : stream;
}

function knownEncoding(name = "utf-8"): BufferEncoding {
  const encoding = name.toLowerCase().replace(/^iso-8859-1$/, "latin1");
  if (Buffer.isEncoding(encoding)) return encoding;
  throw new FsError("EINVAL", `the encoding '${name}' is unknown`, { cure: "use utf-8, utf-16le or latin1" });
}

/** UTF-8 stays text, so that a damaging edit can be told. */
function encode(text: string, encoding: BufferEncoding): string | Uint8Array {
  if (/^utf-?8$/.test(encoding)) return text;
  const bytes = Buffer.from(text, encoding);
  if (/^(latin1|binary|ascii)$/.test(encoding) && bytes.toString(encoding) !== text) {
    throw new FsError("EINVAL", `the text has characters that ${encoding} lacks`);
  }
  return bytes;
}

/** Without the last line's end, as the SDK's own sandboxes give a range. */
function linesOf(text: string, { startLine, endLine }: ReadTextOptions): string {
  if (startLine === undefined && endLine === undefined) return text;
  const lines = text.split("\n");
  const range = lines.slice(Math.max(0, (startLine ?? 1) - 1), endLine).join("\n");
  return (endLine ?? Infinity) < lines.length ? range.replace(/\r$/, "") : range;
}
