import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DEFAULT_TUNING, MiB } from "../../src/limits.ts";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { noise } from "../faults/workload.ts";
import { meteredStore } from "../support/metered.ts";
import { tempDir } from "../support/temp.ts";
import { folder, mount, reader } from "../workspace/helpers.ts";

async function shellOn(filesystem) {
  return new AcceleratedJustBashShell({ filesystem: await filesystem, cwd: "/" });
}

test.skipIf(process.platform !== "linux")(
  "head, tail and wc read a large file in parts, and answer as GNU's do",
  async () => {
    const lines = Array.from({ length: 90_000 }, (_, index) => `${"wörd ".repeat(index % 7)}${index}`);
    const text = `${lines.with(1234, "long\t".repeat(20_000)).join("\n")}`;
    const cwd = tempDir();
    writeFileSync(join(cwd, "f"), text);
    const filesystem = await mount(folder());
    await filesystem.writeFile("/f", text);
    const script = `for n in 0 1 3000 89999 90001; do for o in "head -n " "head -n -" "tail -n " "tail -n +" "head -c -" "tail -c "; do
    $o$n f | md5sum; done; done; wc f; wc -mL f; wc -c f f; tail -n1 f gone f`;
    const { stdout } = await (await shellOn(filesystem)).exec(script);
    const env = { PATH: process.env.PATH, LC_ALL: "C.UTF-8" };
    expect(stdout).toBe(
      execFileSync("bash", ["--norc", "-c", `exec 2>&-; ${script}; true`], { cwd, env, encoding: "utf8" }),
    );
  },
);

test("they fetch only the blocks that they need", async () => {
  const { store, meter } = meteredStore();
  const writer = await mount({ store });
  await writer.writeFile("/f", `first\n${noise(1, 9 * MiB).toString("hex")}\nlast\n`);
  await writer.close();
  const shell = await shellOn(reader({ store }));
  for (const [command, stdout, blocks] of [
    ["wc -c f", `${18 * MiB + 12} f\n`, 0],
    ["head -1 f", "first\n", 1],
    ["tail -1 f", "last\n", 2],
  ]) {
    meter.reset();
    expect(await shell.exec(command)).toEqual({ stdout, stderr: "", exitCode: 0 });
    expect(meter.bytes).toBeLessThanOrEqual(blocks * DEFAULT_TUNING.blockBytes);
  }
});
