import type { BufferEncoding, FileContent } from "just-bash";
import { LIMITS } from "../../limits.ts";
import { tooLargeForText } from "../../vfs/errors.ts";

export type EncodingOption = BufferEncoding | { encoding?: BufferEncoding | null } | undefined;

const utf8 = new TextDecoder();

/** Undefined for UTF-8, which is also what just-bash means by "ascii". */
function byteEncoding(option: EncodingOption): BufferEncoding | undefined {
  const name = typeof option === "string" ? option : option?.encoding;
  return name === "binary" || name === "latin1" || name === "base64" || name === "hex" ? name : undefined;
}

export function toBytes(content: FileContent, option: EncodingOption): Uint8Array {
  return typeof content === "string" ? Buffer.from(content, byteEncoding(option)) : content;
}

/** UTF-8 loses its byte order mark here, as on just-bash's own filesystems: its parsers count on that. */
export function toText(bytes: Uint8Array, option: EncodingOption, path: string): string {
  if (bytes.length > LIMITS.textBytes) throw tooLargeForText(path);
  const encoding = byteEncoding(option);
  return encoding ? Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString(encoding) : utf8.decode(bytes);
}
