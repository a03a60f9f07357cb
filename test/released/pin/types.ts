import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkout, type Packed } from "../../support/packed.ts";
import { folderOf } from "../../support/tree.ts";

export function pinTypes(build: Packed): void {
  // The compiler's answer is the same on either runtime.
  test.skipIf(process.versions.bun)(
    "a program written against the released types compiles",
    { timeout: 600_000 },
    () => {
      const compilerOptions = {
        target: "ESNext",
        module: "NodeNext",
        strict: true,
        skipLibCheck: true,
        noEmit: true,
        types: ["node"],
      };
      const project = folderOf({ "tsconfig.json": JSON.stringify({ compilerOptions, files: ["consumer.mts"] }) });
      copyFileSync(join(import.meta.dirname, "consumer.ts"), join(project, "consumer.mts"));
      const modules = join(project, "node_modules");
      mkdirSync(modules);
      symlinkSync(build.unpacked, join(modules, "s3-bun-cached-fs"));
      for (const name of ["@aws-sdk", "@flue", "@types", "just-bash"])
        symlinkSync(join(checkout, "node_modules", name), join(modules, name));

      const tsc = [join(checkout, "node_modules/typescript/bin/tsc"), "--project", project];
      const { stdout, status } = spawnSync(process.execPath, tsc, { encoding: "utf8" });
      expect({ stdout, status }).toEqual({ stdout: "", status: 0 });
    },
  );
}
