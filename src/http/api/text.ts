import { isUtf8 } from "node:buffer";
import { KiB } from "../../limits.ts";
import type { FileVersion } from "../../workspace/index.ts";

/** Nearly every binary file shows in its first bytes that it is one. */
const SNIFFED_BYTES = 8 * KiB;

/** Its first `count` bytes, less a character that they cut. Undefined unless they are UTF-8 without NUL. */
export async function textOf(version: FileVersion, count: number = version.size): Promise<string | undefined> {
  if (count > SNIFFED_BYTES && (await textOf(version, SNIFFED_BYTES)) === undefined) return undefined;
  const bytes = Buffer.from(await version.head(count));
  const mayBeCut = count < version.size ? [0, 1, 2, 3] : [0];
  const whole = mayBeCut.map((less) => bytes.subarray(0, bytes.length - less)).find((part) => isUtf8(part));
  return whole?.includes(0) ? undefined : whole?.toString();
}
