import { Duplex, type Readable, type Writable } from "node:stream";
import { logging } from "../debug.ts";

/** With its newline, a line fits a terminal's. */
const LINE_BYTES = 3000;
const LINE = /^:([A-Za-z0-9+/=]*)\r*$/;

/** A process's two pipes as one stream. As `text`, they carry lines of a colon and base64, and other lines are skipped. */
export function pipedStream(input: Readable, output: Writable, text: boolean): Duplex {
  const stream = new Duplex({
    highWaterMark: 256 * 1024,
    read: () => void input.resume(),
    write: (bytes: Buffer, _, done) => void output.write(text ? toLines(bytes) : bytes, done),
    final: (done) => void output.end(done),
    destroy(error, done) {
      input.destroy();
      output.destroy();
      done(error);
    },
  });
  const decode = text ? lineDecoder() : (bytes: Buffer) => bytes;
  for (const pipe of [input, output])
    pipe.on(
      "error",
      logging(() => stream.destroy()),
    );
  input.on("end", () => stream.push(null));
  input.on("data", (chunk: Buffer) => {
    const bytes = decode(chunk);
    if (bytes.length > 0 && !stream.push(bytes)) input.pause();
  });
  return stream;
}

function toLines(bytes: Buffer): string {
  let lines = "";
  for (let at = 0; at < bytes.length; at += LINE_BYTES) lines += `:${bytes.toString("base64", at, at + LINE_BYTES)}\n`;
  return lines;
}

function lineDecoder(): (chunk: Buffer) => Buffer {
  let rest = "";
  return (chunk) => {
    const lines = (rest + chunk.toString("latin1")).split("\n");
    rest = (lines.pop() as string).slice(0, 2 * LINE_BYTES);
    return Buffer.concat(lines.map((line) => Buffer.from(LINE.exec(line)?.[1] ?? "", "base64")));
  };
}
