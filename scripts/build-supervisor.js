// Bundles src/supervisor/main.ts, and writes it as text into a module, so that it goes wherever the server's code does.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { Rolldown } from "tsdown";
import { at, writeModule } from "./generated.js";

const TARGET = at("src/machines/sandbox/supervisor-program.js");

/**
 * A bundle requires every built-in module at its top, and these two would cost each sandbox 15 ms and 4 MB. Behind a
 * module of their own, they load with the dynamic import that needs them.
 */
const lateBuiltins = {
  name: "late-builtins",
  resolveId: (id, importer) => (/^node:(?:http|tls)$/.test(id) && !importer.startsWith("\0") ? `\0${id}.cjs` : null),
  load: (id) => (id.startsWith("\0node:") ? `module.exports = require("${id.slice(1, -".cjs".length)}");` : null),
};

async function bundle(entry, target) {
  const { output } = await Rolldown.build({
    input: at(entry),
    cwd: at(""),
    platform: "node",
    transform: { target },
    plugins: [lateBuiltins],
    write: false,
    output: { format: "cjs", codeSplitting: false, comments: false, strict: true },
    onLog(level, log, report) {
      report(log.code === "UNRESOLVED_IMPORT" ? "error" : level, log);
    },
  });
  const [{ code, moduleIds }] = output;
  const foreign = moduleIds.find((id) => id.startsWith(at("node_modules")));
  if (foreign) throw new Error(`The supervisor may import no package, but it imports ${foreign}`);
  return code;
}

const code = await bundle("src/supervisor/main.ts", "node20");
// Every Node in a sandbox loads it, however old.
const preload = await bundle("src/supervisor/fetch-preload.ts", "node14");

/** For machines that have only a shell yet. Comments and indents would only be more to send. */
const script = (name) =>
  readFileSync(at(`src/supervisor/remote/${name}.sh`), "utf8").replace(/^ *(?:#.*)?\n|^ +/gm, "");
const scripts = { loader: script("loader"), pod: script("pod"), microvm: script("microvm") };

const version = createHash("sha256")
  .update(code + scripts.loader)
  .digest("hex")
  .slice(0, 32);
const text = `// Made by scripts/build-supervisor.js.
export const VERSION = "${version}";
export const PROGRAM = ${JSON.stringify(code)};
export const FETCH_PRELOAD = ${JSON.stringify(preload)};
export const SCRIPTS = ${JSON.stringify(scripts)};
`;
writeModule(TARGET, text);
