import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkout } from "../support/packed.ts";

// The compiler's answer is the same on either runtime.
test.skipIf(process.versions.bun)(
  "no adapter has drifted from its framework's types, and the examples compile",
  () => {
    const tsc = [join(checkout, "node_modules/typescript/bin/tsc"), "--project", join(import.meta.dirname, "types")];
    const { stdout, status } = spawnSync(process.execPath, tsc, { encoding: "utf8" });
    expect({ stdout, status }).toEqual({ stdout: "", status: 0 });
  },
  600_000,
);
