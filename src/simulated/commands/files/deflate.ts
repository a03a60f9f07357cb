import { deflateRawSync } from "node:zlib";
import { KiB } from "../../../limits.ts";

/** Above this, speed counts for more than the same bytes. */
const EXACT_BYTES = 256 * KiB;

/** The runtime's zlib finds other matches than `gzip` and `zip` do. pako with these settings finds the same. */
export async function deflated(data: Uint8Array, level: number): Promise<Uint8Array> {
  if (data.length > EXACT_BYTES) return deflateRawSync(data, { level });
  const { deflateRaw } = await import("pako");
  return deflateRaw(data, { level, legacyHash: true, memLevel: 9 });
}
