import { describe, expect, test } from "vitest";
import { hasMinio } from "../support/minio.ts";
import { importEntry, released } from "../support/released.ts";
import { PROVIDER_CASES, rig } from "./provider-cases.ts";

describe.skipIf(!hasMinio)("each provider's case bites: the released build fails it", () => {
  test.for(PROVIDER_CASES)("%s", async ([, failure, run]) => {
    await expect(run(await rig(await importEntry(await released())))).rejects.toThrow(failure);
  });
});
