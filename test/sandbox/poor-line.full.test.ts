import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { sandboxContract } from "./contract.ts";
import { POOR_LINE } from "./poor-line.ts";
import { newSetup, open } from "./rig.ts";

describe.runIf(process.platform === "linux")("over a stream that is slow, carries only text, and breaks", () => {
  sandboxContract(POOR_LINE);

  it("each command runs once, and its output is whole (machine rule 8)", async () => {
    const setup = newSetup(POOR_LINE);
    const { out, workspace } = await open(setup);
    const upTo = (last: number) => Array.from({ length: last }, (_, n) => `${n + 1}\n`).join("");
    for (let n = 1; n <= 12; n++) expect(await out(`echo ${n} >>ran; seq ${2 ** n}`)).toBe(upTo(2 ** n));
    expect(readFileSync(join(workspace, "ran"), "utf8")).toBe(upTo(12));
    expect(statSync(join(setup.folder, "streams")).size).toBeGreaterThan(3);
  });
});
