import { FsError } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import type { Answer } from "./tool.ts";

/** As base64 that is 5 MiB. A model's API may refuse more, and then fails each later turn of the conversation too. */
const IMAGE_BYTES = 3.75 * MiB;

export const IMAGES: string = `a PNG, JPEG, GIF or WebP image of up to ${IMAGE_BYTES / MiB} MiB`;

/** How each type begins, in hex. */
const SIGNATURES = {
  "image/png": /^89504e470d0a1a0a/,
  "image/jpeg": /^ffd8ff/,
  "image/gif": /^474946383[79]61/,
  "image/webp": /^52494646.{8}57454250/,
};
const SIGNATURE_BYTES = 12;

/** Undefined if the bytes are no image of a type that models take. */
export function imageAnswer(path: string, bytes: Uint8Array): Answer | undefined {
  const start = Buffer.from(bytes.subarray(0, SIGNATURE_BYTES)).toString("hex");
  const [mimeType] = Object.entries(SIGNATURES).find(([, signature]) => signature.test(start)) ?? [];
  if (!mimeType) return undefined;
  if (bytes.length > IMAGE_BYTES) {
    const reason = `'${path}' is an image of ${bytes.length} bytes, and one may have ${IMAGE_BYTES} (${IMAGE_BYTES / MiB} MiB)`;
    throw new FsError("EFBIG", reason, { cure: "make a smaller copy, and read that" });
  }
  const data = Buffer.from(bytes).toString("base64");
  return { text: `${path}: ${mimeType}, ${bytes.length} bytes`, image: { mimeType, data } };
}
