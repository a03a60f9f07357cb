import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DeliveryLog } from "../../src/machines/checkout/delivery-log.ts";
import { tempDir } from "../support/temp.ts";

const step = (path: string, mtime: number) => ({ path, stored: { type: "file", mtime, extents: [[7, 3]] } });

test("the next server hears of all that may be on disk, and of nothing that was replaced there", async () => {
  const path = join(tempDir(), "deliveries");
  const log = new DeliveryLog(path);
  await log.add([step("/a", 1), step("/a", 2), step("/scanned", 1)]);
  await log.forget(["/scanned"]);
  await log.noteSave(false);
  appendFileSync(path, '\n[{"path":"/cut');
  await log.add([step("/a", 3), step("/a", 4)]);
  const heard = await new DeliveryLog(path).read();
  expect(heard.map(({ path, stored }) => `${path} ${stored.mtime}`)).toEqual(["/a 2", "/a 3", "/a 4"]);
  expect(heard.map(({ stored }) => stored.extents[0][0])).not.toContain(7);

  await log.noteSave(true);
  await log.forget(["/a"]);
  expect(existsSync(path)).toBe(false);
});
