// Usage: node test/http/screenshots.ts FOLDER
// Draws every view of `s3cfs ui` into FOLDER, in both themes and at both widths. docs/screenshot.png is the top of turn-light-wide.png.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { CreateBucketCommand } from "@aws-sdk/client-s3";
import { S3CachedFsManager } from "../../src/index.ts";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { provideBubblewrap } from "../support/bubblewrap.ts";
import { awsEnv, freshBucket, s3Client } from "../support/minio.ts";
import { checkout } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";
import { launch, settled } from "./browser.ts";
import { shop } from "./scene.ts";

const [folder = "screenshots", only = ""] = process.argv.slice(2);
mkdirSync(folder, { recursive: true });
provideBubblewrap();
const bucket = { ...(await freshBucket()), bucket: "my-bucket" };
await s3Client(bucket).send(new CreateBucketCommand({ Bucket: bucket.bucket }));
const checkoutRoot = tempDir();
const manager = new S3CachedFsManager({ cacheRoot: tempDir(), checkoutRoot });
const { fs, server } = await shop((config) => manager.mount({ ...bucket, ...config }), WorkspaceShell);
await manager.mount({ ...bucket, prefix: "agents/new" });

const args = ["ui", "s3://my-bucket/agents", "--cache-dir", tempDir(), "--checkout-dir", checkoutRoot];
const ui = spawn(process.execPath, [join(checkout, "src/cli/main.ts"), ...args], {
  env: { ...process.env, ...awsEnv(bucket) },
  stdio: ["ignore", "pipe", "inherit"],
});
const [url] = await once(createInterface(ui.stdout), "line");
const [alice, empty] = [`${url}&workspace=agents/alice#/`, `${url}&workspace=agents/new#/`];
const VIEWS = {
  workspaces: url,
  timeline: alice,
  turn: `${alice}turn?tag.turn=2`,
  split: `${alice}turn?tag.turn=2&layout=split`,
  images: `${alice}turn?tag.turn=1`,
  commit: `${alice}commit?revision=${fs.revision}`,
  compare: `${alice}compare?from=start`,
  folder: `${alice}files`,
  file: `${alice}files?path=src/cart.ts&at=start&line=9`,
  picture: `${alice}files?path=public/logo.png`,
  undo: `${alice}revert?tag.turn=2`,
  restore: `${alice}restore?to=start`,
  snapshots: `${alice}snapshots`,
  forks: `${alice}forks`,
  merge: `${alice}merge?fork=agents/bob`,
  processes: `${alice}processes`,
  log: `${alice}process?id=${server.id}`,
  empty,
  unmatched: `${alice}?text=nothing`,
  failed: `${alice}commit?revision=999`,
};

const browser = await launch();
for (const colorScheme of ["light", "dark"] as const) {
  for (const [size, width] of [
    ["wide", 1200],
    ["phone", 375],
  ] as const) {
    const context = await browser.newContext({ colorScheme, viewport: { width, height: 400 } });
    for (const [name, address] of Object.entries(VIEWS).filter(([name]) => new RegExp(only).test(name))) {
      const page = await context.newPage();
      await page.goto(address);
      await settled(page);
      // For the syntax colours.
      await page.waitForTimeout(400);
      await page.screenshot({ path: join(folder, `${name}-${colorScheme}-${size}.png`), fullPage: true });
      await page.close();
    }
  }
}
await browser.close();
ui.kill();
await manager.close();
process.exit();
