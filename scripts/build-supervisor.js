// Bundles src/supervisor/main.ts, and writes it as text into a module, so that it goes wherever the server's code does.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Rolldown } from "tsdown";

const at = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const TARGET = at("src/machines/sandbox/supervisor-program.js");

const { output } = await Rolldown.build({
  input: at("src/supervisor/main.ts"),
  cwd: at(""),
  platform: "node",
  transform: { target: "node20" },
  write: false,
  output: { format: "cjs", codeSplitting: false, comments: false, strict: true },
  onLog(level, log, report) {
    report(log.code === "UNRESOLVED_IMPORT" ? "error" : level, log);
  },
});
const [{ code, moduleIds }] = output;
const foreign = moduleIds.find((id) => id.startsWith(at("node_modules")));
if (foreign) throw new Error(`The supervisor may import no package, but it imports ${foreign}`);

const version = createHash("sha256").update(code).digest("hex").slice(0, 32);
const text = `// Made by scripts/build-supervisor.js.
export const VERSION = "${version}";
export const PROGRAM = ${JSON.stringify(code)};
`;
if (!existsSync(TARGET) || readFileSync(TARGET, "utf8") !== text) {
  // Test runs may overlap.
  const draft = `${TARGET}.${crypto.randomUUID()}`;
  writeFileSync(draft, text);
  renameSync(draft, TARGET);
}
