import { pipeline, Readable } from "node:stream";
import { createDeflate } from "node:zlib";

const DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const LINE_BYTES = 52;

/** The body of a `literal` hunk in git's binary patches: deflated, then in base 85 a line at a time. */
export async function* binaryLiteral(bytes: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): AsyncGenerator<string> {
  // A failure of the source destroys the last stream with it, and so reaches the loop below.
  const deflated = pipeline(Readable.from(bytes, { objectMode: false }), createDeflate(), () => {});
  let rest = Buffer.alloc(0);
  for await (const chunk of deflated) {
    rest = Buffer.concat([rest, chunk]);
    let text = "";
    for (; rest.length >= LINE_BYTES; rest = rest.subarray(LINE_BYTES)) text += line(rest.subarray(0, LINE_BYTES));
    yield text;
  }
  yield `${rest.length > 0 ? line(rest) : ""}\n`;
}

/** A letter for the length, A to z for 1 to 52, then five digits for every four bytes. */
function line(bytes: Buffer): string {
  const padded = Buffer.concat([bytes], Math.ceil(bytes.length / 4) * 4);
  let text = DIGITS.charAt(9 + bytes.length);
  for (let offset = 0; offset < padded.length; offset += 4) {
    const word = padded.readUInt32BE(offset);
    for (let place = 85 ** 4; place >= 1; place /= 85) text += DIGITS.charAt(Math.floor(word / place) % 85);
  }
  return `${text}\n`;
}
