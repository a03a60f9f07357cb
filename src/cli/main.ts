#!/usr/bin/env node
import * as zlib from "node:zlib";
import manifest from "../../package.json" with { type: "json" };

// Checked before the rest is loaded, which an older Node would answer with a SyntaxError about node:zlib.
const wanted = manifest.engines.node;
const isOld =
  process.versions.node.localeCompare(wanted.slice("^".length, wanted.indexOf(" ")), "en", { numeric: true }) < 0;
if (!process.versions.bun && (isOld || !("zstdCompress" in zlib))) {
  console.error(`s3cfs: needs Node ${wanted}, not ${process.versions.node}; or use Bun: bunx --bun s3cfs`);
  process.exit(1);
}

// Node calls its SQLite experimental on every start, which is nothing that the user can act on.
const [printWarning] = process.listeners("warning");
process.removeAllListeners("warning").on("warning", (warning) => {
  if (warning.name !== "ExperimentalWarning") printWarning?.(warning);
});

const { run } = await import("./program.ts");
await run(process.argv.slice(2), manifest.version);
