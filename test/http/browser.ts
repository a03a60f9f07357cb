import { type Browser, chromium, type Page } from "playwright-core";
import { findProgram } from "../../src/host/find-program.ts";

const CHROMIUM_NOTICE = "Chromium was not found. Put `chromium` on PATH; on Debian, apt-get install chromium.";
const chromiumPath = findProgram("chromium");

/** For `describe.skipIf`. */
export const lacksChromium = !chromiumPath && !process.env.S3CFS_REQUIRE_CHROMIUM;

export function launch(): Promise<Browser> {
  if (!chromiumPath) throw new Error(CHROMIUM_NOTICE);
  return chromium.launch({ executablePath: chromiumPath, args: ["--disable-quic", "--disable-gpu"] });
}

/** Collects what no view may cause: an error, a dialog, a broken policy, or a request to another origin. */
export function watchForMisdeeds(page: Page, url: string): string[] {
  const misdeeds: string[] = [];
  page.on("pageerror", (error) => misdeeds.push(`error: ${error.message}`));
  page.on("dialog", (dialog) => misdeeds.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("console", (message) => {
    if (/Content.Security.Policy|Trusted/i.test(message.text())) misdeeds.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) misdeeds.push(`request: ${request.url()}`);
  });
  return misdeeds;
}

/** Waits until nothing on the page is loading. */
export async function settled(page: Page): Promise<void> {
  await page.locator("main h1, main .notice").first().waitFor();
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
  await page.locator(".loading, .placeholder").first().waitFor({ state: "detached" });
}
