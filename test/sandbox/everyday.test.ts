import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { newSetup, open } from "./rig.ts";

const { files, cases } = JSON.parse(readFileSync(join(import.meta.dirname, "../shell/everyday.json"), "utf8")) as {
  files: Record<string, string>;
  cases: { name: string; run: string; stdout: string }[];
};

/** What a machine may lack. A case that names one which is missing is left out, with a notice. */
const OPTIONAL = "jq rg gawk tree zip unzip xxd bc file column rev patch perl python3 node git xz bzip2 hexdump".split(
  " ",
);

describe.runIf(hasBubblewrap)("everyday commands under bubblewrap", () => {
  it("print what they print on a real machine", { timeout: 600_000 }, async () => {
    const expose = process.env.S3CFS_TEST_TOOLS?.split(":");
    const setup = newSetup({ type: "bubblewrap", expose });
    for (const [name, text] of Object.entries(files)) {
      const path = join(setup.root, "template", name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, text);
    }
    const { out } = await open(setup);
    const lacking = await out(`for tool in ${OPTIONAL.join(" ")}; do command -v $tool >/dev/null || echo $tool; done`);
    const missing = lacking.split("\n").filter(Boolean);
    // Debian's default awk, mawk, prints large numbers in a way of its own.
    const hasMawk = (await out("awk -W version 2>&1")).startsWith("mawk");
    const possible = cases
      .filter(({ run }) => !missing.some((tool) => new RegExp(`(^|[;|&(] *)${tool} `).test(run)))
      .filter(({ name }) => !(hasMawk && name === "awk big number"));
    if (possible.length < cases.length) console.warn(`${cases.length - possible.length} cases need ${missing}`);

    const printed: Record<string, string> = {};
    for (const { name, run } of possible) {
      await out("chmod -R u+rwx /workspace; rm -rf /workspace; cp -r /template /workspace", { cwd: "/" });
      printed[name] = await out(run);
    }
    expect(printed).toEqual(Object.fromEntries(possible.map(({ name, stdout }) => [name, stdout])));
    expect(possible.length).toBeGreaterThan(cases.length * 0.75);
  });
});
