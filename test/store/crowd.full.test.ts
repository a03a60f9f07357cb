import { describe, expect, test } from "vitest";
import { freshBucket, hasMinio } from "../support/minio.ts";
import { folder, machine } from "../workspace/helpers.ts";

const TENANTS = 2000;
/** Each turn of the event loop is held up this long, as by other work on too few cores. */
const STALL_MS = 1500;

describe.skipIf(!hasMinio)(`${TENANTS} tenants that write at once, short of CPU`, () => {
  test.for([
    ["MinIO", freshBucket],
    ["a folder", folder],
  ])("on %s get no error, and send each commit once", { timeout: 900_000 }, async ([, place]) => {
    const config = { ...(await place()), leaseMs: 3_600_000 };
    const manager = machine();
    const tenants = await Promise.all(
      Array.from({ length: TENANTS }, (_, n) => manager.mount({ ...config, prefix: `${n}` })),
    );
    const requests = () => tenants.flatMap((fs) => Object.values(fs.stats().requests)).reduce((sum, n) => sum + n);
    const before = requests();
    let stalls = 30;
    const hog = setInterval(() => {
      if (stalls-- > 0) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, STALL_MS);
    }, 1);
    const writes = await Promise.allSettled(tenants.map((fs) => fs.writeFile("/f", "x")));
    clearInterval(hog);
    expect(writes.filter(({ status }) => status === "rejected").length).toBe(0);
    expect(requests() - before).toBe(TENANTS);
  });
});
