// Bundles src/http/page/, and writes it as text into a module, so that it goes wherever the server's code does.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Rolldown } from "tsdown";
import { at, writeModule } from "./generated.js";

const read = (path) => readFileSync(at(`src/http/page/${path}`), "utf8");

async function bundle(entry, define = {}) {
  const { output } = await Rolldown.build({
    input: at(`src/http/page/${entry}`),
    cwd: at(""),
    platform: "browser",
    tsconfig: at("src/http/page/tsconfig.json"),
    transform: { target: "es2023", define },
    write: false,
    output: { format: "iife", comments: false, minify: true, strict: true },
    onLog(level, log, report) {
      report(log.code === "UNRESOLVED_IMPORT" ? "error" : level, log);
    },
  });
  return output[0];
}

const worker = await bundle("code/colouring-worker.ts");
const page = await bundle("main.tsx", { COLOURING_WORKER: JSON.stringify(worker.code) });

/** The licences of the bundled libraries ask that their text goes with them. */
function licences() {
  const folders = new Set(
    [...page.moduleIds, ...worker.moduleIds].flatMap((id) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(id) ?? []),
  );
  const texts = Array.from(folders, (folder) => {
    const { name, version } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const file = readdirSync(folder).find((one) => /^licen[cs]e/i.test(one));
    return `${name} ${version}\n\n${readFileSync(join(folder, file), "utf8").trim()}`;
  });
  return `/*!\n${texts.sort().join("\n\n\n").replaceAll("*/", "* /")}\n*/`;
}

// Inside a script element, these would change where it ends. A browser hashes it with its lines' ends made LF.
const script = `${page.code}${licences()}`.replace(/<(?=!--|\/?script)/gi, "\\x3c").replace(/\r\n?/g, "\n");
const style = readdirSync(at("src/http/page/styles"))
  .sort()
  .map((name) => read(`styles/${name}`))
  .join("\n")
  .replace(/\r\n?/g, "\n");

writeModule(
  at("src/http/page-bundle.js"),
  `// Made by scripts/build-page.js.
export const SCRIPT = ${JSON.stringify(script)};
export const STYLE = ${JSON.stringify(style)};
export const ICON = ${JSON.stringify(read("icon.svg"))};
`,
);
