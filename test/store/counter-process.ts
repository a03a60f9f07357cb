// Adds one to a counter by compare-and-swap for ever, and prints each value that it has stored.
import { writeSync } from "node:fs";
import { DirectoryStore } from "../../src/storage/store/directory-store.ts";

const store = new DirectoryStore(JSON.parse(process.argv[2] as string));
process.stdin.on("end", () => process.exit()).resume();
for (;;) {
  const found = await store.get("w/head");
  const next = Number(Buffer.from(found?.body ?? [])) + 1;
  const condition = found ? { ifMatch: found.etag } : { ifAbsent: true };
  const { stored } = await store.put("w/head", Buffer.from(`${next}`.padEnd(20_000)), condition);
  if (stored) writeSync(1, `${next}\n`);
}
