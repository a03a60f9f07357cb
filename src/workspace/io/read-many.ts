import { logCaught } from "../../debug.ts";
import { hasCode, StaleReference } from "../../errors.ts";
import { Pacer, type Work } from "../../pacer.ts";
import type { Fetched } from "../../storage/blocks/block-reader.ts";
import { fetchParts, type Part } from "../../storage/blocks/piece-reader.ts";
import { closedError } from "../../storage/log/log.ts";
import type { Pieces } from "../transfer/access.ts";
import type { Contents } from "./reading.ts";

/** Many files of one mount as one long read, in the order in which they are stored, so that each pack is fetched once. */
export async function* readMany<File>(
  files: File[],
  contentsOf: (file: File) => Contents,
): AsyncGenerator<[File, Pieces]> {
  if (files.length === 0) return;
  const { log } = contentsOf(files[0] as File);
  const { ordered, parts, bytes } = await new Pacer().finish(inStoredOrder(files, contentsOf));
  const { reader, cache } = log.store;
  let bulk: AsyncIterator<Fetched> | undefined = fetchParts(reader, parts, cache.keepFor(bytes));

  for (const file of ordered) {
    let taken = 0;
    let alone: AsyncIterator<Uint8Array> | undefined;
    const next = async (): Promise<Uint8Array> => {
      if (log.isClosed) throw closedError();
      try {
        const piece = bulk && (await bulk.next()).value;
        if (piece) taken++;
        if (piece instanceof StaleReference) {
          // So that the next file begins with its own first part.
          for (; taken < contentsOf(file).parts.length; taken++) await bulk?.next();
          throw contentsOf(file).named(piece);
        }
        if (piece) return piece;
      } catch (error) {
        if (!hasCode(error, "EBADMSG")) throw error;
        logCaught(error);
        bulk = undefined;
      }
      // Data has been moved, or is damaged. A read of one file finds out which, and names the file.
      alone ??= contentsOf(file).borrowed(taken, contentsOf(file).partsNow());
      return (await alone.next()).value;
    };
    yield [file, { next }];
  }
}

function* inStoredOrder<File>(
  files: File[],
  contentsOf: (file: File) => Contents,
): Work<{ ordered: File[]; parts: Part[]; bytes: number }> {
  const byBlock = Map.groupBy(files, (file) => contentsOf(file).parts[0]?.block?.row ?? 0);
  const all = { ordered: [] as File[], parts: [] as Part[], bytes: 0 };
  for (const row of [...byBlock.keys()].sort((a, b) => a - b)) {
    yield;
    for (const file of byBlock.get(row) as File[]) {
      all.ordered.push(file);
      for (const part of contentsOf(file).parts) {
        all.parts.push(part);
        all.bytes += part.length;
      }
    }
  }
  return all;
}
