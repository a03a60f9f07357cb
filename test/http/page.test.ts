import { readFileSync } from "node:fs";
import { Hono } from "hono";
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { tempDir } from "../support/temp.ts";
import { lacksChromium, launch, settled, watchForMisdeeds } from "./browser.ts";
import { commit, machine, mount, serve, startUi, WorkspaceShell, workspaceHandler } from "./rig.ts";
import { png, shop } from "./scene.ts";

let browser: Browser;

/** The test fails if the page has done anything that it must not. */
async function open(url: string, options = {}) {
  const page = await browser.newPage(options);
  const misdeeds = watchForMisdeeds(page, url);
  onTestFinished(async () => {
    await page.close();
    expect(misdeeds).toEqual([]);
  });
  await page.goto(url);
  await settled(page);
  const texts = (selector: string) => page.locator(selector).allTextContents();
  return {
    page,
    misdeeds,
    texts,
    shows: (selector: string) => expect.poll(() => texts(selector), { timeout: 30_000 }),
    click: (name: string | RegExp, role = "link") => page.getByRole(role, { name, exact: true }).first().click(),
    async go(view: string) {
      await page.goto(`${url}#/${view}`);
      await settled(page);
    },
  };
}

const embed = (access: object) => serve(workspaceHandler({ authorize: () => access }));
const read = (fs, name: string) => fs.readFile(`/workspace/${name}`, "utf8");

async function agents() {
  const [directory, checkoutRoot] = [tempDir(), tempDir()];
  const manager = machine({ checkoutRoot });
  const scene = await shop(
    (config) => manager.mount({ directory, leaseMs: 1000, leaseWaitMs: 30_000, ...config }),
    WorkspaceShell,
  );
  return { ...scene, args: [directory, "--checkout-dir", checkoutRoot] };
}

describe.skipIf(lacksChromium)("in Chromium", () => {
  beforeAll(async () => {
    browser = await launch();
  });
  afterAll(() => browser.close());

  describe.skipIf(!hasBubblewrap)("s3cfs ui, beside an agent", () => {
    test("from the place to a timeline, which follows the agent, and to a turn's changes", async () => {
      const { args, shell } = await agents();
      const { page, shows, texts, click } = await open((await startUi(args)).url);
      await shows(".row").toEqual([
        expect.stringMatching(/^agents\/alice[\d.]+ KiBjust now$/),
        expect.stringContaining("fork of agents/alice"),
      ]);
      await click(/^agents\/alice/);
      await shows(".card h2").toEqual(["Turn 2", "Turn 1"]);
      await shows(".size").toEqual([
        "1 file +1−1",
        "1 ignored ",
        "1 file +3−2",
        "1 file +9",
        "1 file ",
        "1 file ",
        "1 ignored ",
        "7 files +30",
      ]);
      expect(await texts(".exit .badge")).toEqual(["exit 0", "exit 1", "exit 0", "exit 0"]);
      await page.getByText("1 background save").click();
      await shows(".nested .size").toEqual(["1 ignored "]);

      await shell.exec("echo live > NEWS", { tags: { turn: "3" } });
      await shows(".card h2").toEqual(["Turn 3", "Turn 2", "Turn 1"]);
      await page.getByLabel("Filter by text").fill("SED ");
      await shows(".label").toEqual(["sed -i 's/> 5000/>= 4000/' src/cart.ts"]);
      await page.getByLabel("Filter by text").fill("");
      await page.getByLabel("Filter by path").fill("public/");
      await shows(".label").toEqual(["write public/logo.png", "import shop"]);
      await page.reload();
      await shows(".label").toHaveLength(2);

      await click("Timeline");
      await click("Turn 2");
      await shows(".file-name").toEqual(["src/cart.ts", "src/discounts.ts"]);
      expect(await texts(".text.del")).toEqual([
        "export function total(items: Item[]): number {",
        "  return sum;",
        "  return total(items) > 5000 ? 0 : 490;",
      ]);
      const colourOf = (selector: string) =>
        page
          .locator(selector)
          .first()
          .evaluate((node) => getComputedStyle(node).color);
      expect(await colourOf(".text .hljs-keyword")).not.toBe(await colourOf(".text"));
      await click("Side by side", "button");
      await page.reload();
      await shows(".split .line:has(.del)").toContain(
        "  return sum;  return Math.round(sum * (1 - discountOf(code)));",
      );
      await click("Whole file", "button");
      await shows(".split .hunk").toEqual(["@@ -1,19 +1,20 @@"]);
      await page.getByText("1 file that git ignores").click();
      await click("check.log", "button");
      await shows(".folded .text").toEqual(["0"]);

      await page.goBack();
      await click("Turn 1");
      await shows("figcaption").toEqual([
        expect.stringMatching(/^Before 96 × 96/),
        expect.stringMatching(/^After 96 × 96/),
      ]);
      expect(await texts(".file-name")).toEqual(["public/logo.png", "src/util.ts → src/money.ts"]);
    });

    test("undo, snapshot, merge with a conflict, and restore, each after its preview", async () => {
      const { args, fs } = await agents();
      const { page, shows, click, go } = await open(`${(await startUi(args)).url}&workspace=agents/alice`);
      const confirm = async (verb: string) => {
        await click(verb, "button");
        await shows(".notice.good strong").toEqual([expect.stringMatching(/ as revision \d+$/)]);
        await fs.refresh();
      };
      await page.getByRole("region", { name: "Turn 1" }).getByRole("link", { name: "Undo" }).click();
      await shows(".file-name").toEqual(["public/logo.png", "src/money.ts → src/util.ts"]);
      expect(await fs.exists("/workspace/src/util.ts")).toBe(false);
      await confirm("Undo");
      expect(await fs.readdir("/workspace/src")).toEqual(["cart.ts", "discounts.ts", "prices.ts", "util.ts"]);

      await click("Snapshots");
      await page.getByLabel("Name of the snapshot").fill("before merge");
      await page.keyboard.press("Enter");
      await shows(".rows .strong").toEqual(["before merge", "start"]);

      await click("Forks");
      await click(/^agents\/bob/);
      await shows(".text.add").toContain("<<<<<<< ours");
      expect(await page.getByRole("button", { name: "Merge" }).isDisabled()).toBe(true);
      await page.getByLabel("Take the fork's").check();
      await shows(".text.del").toEqual(["  return total(items) >= 4000 ? 0 : 490;"]);
      await confirm("Merge");
      expect(await read(fs, "src/cart.ts")).toMatch(/discountOf.*> 3000/s);

      await go("snapshots");
      await click("Restore");
      await shows(".file-name").toEqual(["README.md", "src/cart.ts"]);
      await commit(fs, { unseen: "work\n" });
      await click("Restore", "button");
      await shows(".notice.bad p").toEqual([expect.stringContaining("unseen' has changed since the preview")]);
      await shows(".file-name").toEqual(["README.md", "src/cart.ts", "unseen"]);
      await confirm("Restore");
      expect(await read(fs, "src/cart.ts")).toContain(">= 4000");
    });

    test("processes, and a log as it grows", async () => {
      const { args, shell } = await agents();
      const { shows, click } = await open(`${(await startUi(args)).url}&workspace=agents/alice`);
      await click("Processes");
      await shows(".row .badge").toEqual(["web", "running"]);
      const job = await shell.spawn("cat; exit 4", { stdin: "pipe" });
      await click(/^cat; exit 4/);
      await shows(".note").toEqual([expect.stringContaining("No output yet")]);
      await job.write("\x1b[32mone\x1b[0m\n");
      await shows(".log .ansi-green").toEqual(["one"]);
      await job.write("10%\r100%\r\n<img src=x onerror=alert(1)>\x07\x1b]8;;javascript:alert(1)\x07link\n");
      await job.end();
      await shows(".log").toEqual(["one\n100%\n<img src=x onerror=alert(1)>U+0007link\n"]);
      await job.wait();
      await shows(".heading .badge").toEqual(["exit 4"]);
    });

    test("every view fits a phone, has a dark theme, and without write access no button that writes", async () => {
      const { fs, fork, shell, server } = await agents();
      await commit(
        fs,
        { [`${"long-name-".repeat(20)}/${"n".repeat(200)}.ts`]: `${"x".repeat(500)}\n` },
        { label: "y".repeat(500), tags: { turn: "t".repeat(300) } },
      );
      const views = [
        "",
        "turn?tag.turn=2&layout=split",
        `turn?tag.turn=${"t".repeat(300)}`,
        `commit?revision=${fs.revision}`,
        "compare?from=start",
        "files",
        "files?path=src/cart.ts&at=start",
        "snapshots",
        "forks",
        "merge?fork=bob",
        "revert?tag.turn=2",
        "restore?to=start",
        "processes",
        `process?id=${server.id}`,
      ];
      const writing = /^(Undo|Restore|Merge|Take a snapshot)/;
      const offers = async (write: boolean) => {
        const url = await embed({ filesystem: fs, forks: { bob: fork }, shell, write });
        const { page, go } = await open(url, { viewport: { width: 320, height: 640 }, colorScheme: "dark" });
        let count = 0;
        for (const view of views) {
          await go(view);
          const facts = await page.evaluate(() => [
            document.documentElement.scrollWidth,
            getComputedStyle(document.body).backgroundColor,
          ]);
          expect([...facts, await page.locator(".notice.bad").count()], view).toEqual([320, "rgb(15, 18, 24)", 0]);
          count += await page.locator(".button", { hasText: writing }).count();
        }
        return count;
      };
      expect(await offers(false)).toBe(0);
      expect(await offers(true)).toBeGreaterThanOrEqual(10);
    });
  });

  test("files at a revision, their history, a download, and the restore of one, under a base path and a query", async () => {
    const filesystem = await mount();
    const bytes = Buffer.from([0, 255, 13, 10]);
    const first = await commit(
      filesystem,
      { "src/a.py": "\ufeffdef f():\r\n\treturn 1\r\n", "é #?%.bin": bytes },
      { label: "first" },
    );
    await commit(filesystem, { "src/a.py": "pass\n", other: "" }, { label: "second" });
    const authorize = ({ url }) =>
      new URL(url).searchParams.get("user") === "ann" ? { filesystem, write: true } : null;
    // Hono takes the base path off, and the address has no slash at its end.
    const origin = await serve(new Hono().mount("/app/history", workspaceHandler({ authorize })).fetch);
    const { page, shows, click } = await open(`${origin}/app/history?user=ann`);
    await click("Files");
    await click(/^é #\?%\.bin/);
    await shows(".note").toEqual([expect.stringContaining("A binary file")]);
    const [download] = await Promise.all([page.waitForEvent("download"), click("Download")]);
    expect(readFileSync(await download.path())).toEqual(bytes);
    expect(download.suggestedFilename()).toMatch(/^é #.%\.bin$/);

    for (const name of ["workspace", /^src/, /^a\.py/]) await click(name);
    await shows(".text").toEqual(["pass"]);
    await click("History");
    await shows(".label").toEqual(["second", "first"]);
    await page.goBack();
    await page.getByLabel("Revision or snapshot").fill(` #${first}`);
    await page.keyboard.press("Enter");
    await shows(".text").toEqual(["def f():", "\treturn 1"]);
    await click("Restore");
    await shows(".file-name").toEqual(["src/a.py"]);
    await click("Restore", "button");
    await shows(".notice.good").toHaveLength(1);
    expect([await read(filesystem, "src/a.py"), await read(filesystem, "other")]).toEqual([
      "\ufeffdef f():\r\n\treturn 1\r\n",
      "",
    ]);
  });

  test("hostile names, commands, tags and contents stay text, and no file runs", async () => {
    const filesystem = await mount();
    const trap = `"'><img src=x onerror=alert(1)>`;
    const script = '<script>alert(document.domain); fetch("/ran")</script>';
    const files = {
      [trap]: trap,
      "javascript:alert(1)": "</script><!--",
      "__proto__.constructor": "a",
      "line\nbreak\u202egnp.exe": "if (admin) {\u202e } \u2066// \x1b[2J\n",
      "page.html": `<body onload=alert(1)>${script}`,
      "picture.svg": `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="alert(1)">${script}<image href="/ran"/></svg>`,
      "false.png": script,
    };
    const tags = { turn: `${trap}&#?`, [trap]: trap };
    const revision = await commit(filesystem, files, { label: `${script}\n${trap}`, tags });
    await filesystem.symlink("javascript:alert(1)", "/workspace/link");
    await filesystem.snapshot(trap);
    const asked = [];
    const handler = workspaceHandler({ authorize: () => ({ filesystem, forks: { [trap]: filesystem }, write: true }) });
    const origin = await serve((request) => asked.push(new URL(request.url).pathname) && handler(request));
    const { page, shows, click, go, texts, misdeeds } = await open(origin);
    const isText = async () =>
      expect(
        await page
          .locator("main :is(script, iframe, img:not(.picture img), a:not([href^='#/'], [href*='/api/raw?']))")
          .count(),
      ).toBe(0);

    await shows(".label").toContain(`${script} ↵ ${trap}`);
    await click(`Turn ${tags.turn}, ${trap}: ${trap}`);
    await shows(".file-name").toEqual([
      trap,
      "__proto__.constructor",
      "false.png",
      "javascript:alert(1)",
      "line\\nbreakU+202Egnp.exe",
      "page.html",
      "picture.svg",
    ]);
    expect(await texts(".text")).toEqual(
      expect.arrayContaining(["if (admin) {U+202E } U+2066// ESC[2J", files["page.html"], files["picture.svg"]]),
    );
    await isText();
    for (const name of [...Object.keys(files), "link"]) {
      await go(`files?${new URLSearchParams({ path: name, at: trap })}`);
      expect(await page.locator("main .card").count(), name).toBe(1);
      await isText();
    }
    await go("files?path=picture.svg");
    await shows("figcaption").toEqual([expect.stringContaining("9 × 9")]);
    for (const view of [
      `commit?revision=${revision}`,
      "snapshots",
      "forks",
      "files",
      `files?at=${trap}x`,
      `merge?fork=${trap}`,
    ]) {
      await go(view);
      expect((await texts("main")).join(), view).toContain(trap);
      await isText();
    }
    for (const name of ["page.html", "picture.svg"])
      await expect(page.goto(`${origin}/api/raw?path=${name}`)).rejects.toThrow(/Download is starting/);
    expect(asked.filter((path) => path !== "/" && !path.startsWith("/api/"))).toEqual([]);
    expect(misdeeds).toEqual([]);

    // The policy would also stop a slip of ours.
    await go("");
    const slips = await page.evaluate(() => {
      const script = Object.assign(document.createElement("style"), { textContent: "body { display: none }" });
      document.head.append(script);
      try {
        document.body.innerHTML = "<b>";
      } catch (error) {
        return [error.name, getComputedStyle(document.body).display];
      }
    });
    expect(slips).toEqual(["TypeError", "block"]);
    await expect.poll(() => misdeeds.length).toBeGreaterThan(1);
    misdeeds.length = 0;
  });

  test("a text that would keep a grammar busy for minutes stays plain, and the next gets its colours", async () => {
    const filesystem = await mount();
    const revision = await commit(filesystem, {
      "a.rs": `${"/*".repeat(400)}\n`.repeat(25),
      "b.py": "def f(): pass\n",
    });
    await commit(filesystem, { "slow.c": `${"A".repeat(900)}\n`.repeat(1000) });
    const { shows, go } = await open(await embed({ filesystem }));
    await go("files?path=slow.c");
    await shows(".text").toHaveLength(1000);
    await go(`commit?revision=${revision}`);
    await shows(".hljs-keyword").toEqual(["def", "pass"]);
  });

  test("a page of another origin can neither write, nor frame it, nor read a file", async () => {
    const filesystem = await mount();
    await commit(filesystem, { "a.png": png(8, [0, 0, 0]) });
    const target = await embed({ filesystem, write: true });
    const other = await serve(
      () =>
        new Response(`<iframe src="${target}"></iframe><img src="${target}/api/raw?path=a.png">`, {
          headers: { "Content-Type": "text/html" },
        }),
    );
    const page = await browser.newPage();
    onTestFinished(() => page.close());
    await page.goto(other);
    await page.evaluate(async (url) => {
      const init = { method: "POST", body: '{"to":0}', headers: { "Content-Type": "application/json" } };
      await Promise.allSettled([fetch(url, init), fetch(url, { ...init, mode: "no-cors" })]);
    }, `${target}/api/restore`);
    expect(await filesystem.exists("/workspace/a.png")).toBe(true);
    expect(await page.locator("img").evaluate((image) => image.naturalWidth)).toBe(0);
    expect(page.frames()[1].url()).toMatch(/^chrome-error:/);
  });

  test("the undo of one conversation's turn leaves another's of the same number, and a double click does not confirm it", async () => {
    const filesystem = await mount();
    for (const [chat, turn] of ["a1", "a2", "b1"])
      await commit(filesystem, { [chat + turn]: "x" }, { tags: { chat, turn, toolCall: chat + turn } });
    const { page, shows, click } = await open(await embed({ filesystem, write: true }));
    await shows(".card h2").toEqual(["Turn 1, chat: b", "Turn 2, chat: a", "Turn 1, chat: a"]);
    await click("Undo");
    await shows(".file-name").toEqual(["b1"]);

    const button = page.getByRole("button", { name: "Undo" });
    await button.dispatchEvent("click", { detail: 2 });
    expect([await button.isEnabled(), await filesystem.exists("/workspace/b1")]).toEqual([true, true]);
  });

  test("what is drawn stays in bounds, and follows a file that shrinks", async () => {
    const filesystem = await mount();
    const source = "const a = f(1, 2);\n".repeat(500);
    const revision = await commit(
      filesystem,
      Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`${n + 10}.ts`, source])),
    );
    await commit(filesystem, { controls: `${"a\x01".repeat(500)}\n`.repeat(900), long: "line\n".repeat(3000) });
    const { page, shows, go } = await open(await embed({ filesystem }));
    await go(`commit?revision=${revision}`);
    await shows("[aria-label='10.ts'] .text").toHaveLength(500);
    expect(await page.locator(".text").count()).toBeLessThanOrEqual(1000);
    await page.getByRole("button", { name: "59.ts" }).scrollIntoViewIfNeeded();
    await shows("[aria-label='59.ts'] .text").toHaveLength(500);
    await go("files?path=controls");
    await shows(".line:first-child").toEqual(["a‹U+0001›".repeat(500)]);
    expect(await page.locator("main *").count()).toBeLessThan(5000);
    await go("files?path=long&line=5");
    await go("files?path=long&line=2500");
    await page.locator(".marked [data-number='2500']").waitFor();
    await commit(filesystem, { long: "short\n" });
    await shows(".text").toEqual(["short"]);
  });

  test("a turn is undone by keyboard alone", async () => {
    const filesystem = await mount();
    await commit(filesystem, { a: "1\n" }, { label: "wanted", tags: { turn: "1" } });
    await commit(filesystem, { b: "2\n" }, { label: "other", tags: { turn: "2" } });
    const { page, shows } = await open(await embed({ filesystem, write: true }));
    const press = async (...keys: string[]) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await press("/", ..."want");
    await shows(".label").toEqual(["wanted"]);
    await press("Tab", "Tab", "j", "k");
    await shows(":focus").toEqual(["Turn 1"]);
    await press("Enter");
    await shows(".file-name").toEqual(["a"]);
    await press("Tab", "Tab", "Enter");
    await shows(".toolbar h2").toEqual([expect.stringContaining("1 file would change")]);
    await press("Tab", "Tab", "Enter");
    await shows(":focus").toEqual(["Back to the timeline"]);
    expect(await filesystem.readdir("/workspace")).toEqual(["b"]);
  });

  test("long lists and texts come in pages", async () => {
    const filesystem = await mount();
    const many = Object.fromEntries(Array.from({ length: 250 }, (_, n) => [`many/${n}`, `${n}\n`]));
    const long = Array.from({ length: 5000 }, (_, n) => `line ${n + 1}\n`).join("");
    const revision = await commit(
      filesystem,
      { long, wide: "w".repeat(500_000), huge: "h\n".repeat(2_000_000), ...many },
      { label: "needle" },
    );
    for (let n = 0; n < 300; n++) await commit(filesystem, { n: `${n}` }, { label: `step ${n}` });
    const { page, shows, click, go } = await open(await embed({ filesystem }));
    await shows(".label").toHaveLength(50);
    await click("Show older commits", "button");
    await shows(".label").toEqual(Array.from({ length: 100 }, (_, n) => `step ${299 - n}`));
    await page.getByLabel("Filter by text").fill("needle");
    await shows(".label").toEqual(["needle"]);

    await go(`commit?revision=${revision}`);
    await shows(".file-name").toHaveLength(50);
    await shows(".note").toEqual([
      expect.stringContaining("Too large to compare"),
      expect.stringContaining("This diff is long"),
    ]);
    await click("Load the diff", "button");
    await shows("[aria-label=long] .text").toHaveLength(999);
    await click("Show more files", "button");
    await shows(".file-name").toHaveLength(100);
    await go("files?path=many");
    await click("Show more entries", "button");
    await shows(".entry").toHaveLength(250);
    await go("files?path=long&line=3456");
    await shows(".marked").toEqual(["line 3456"]);
    await go("files?path=wide");
    await shows(".rest").toEqual(["498,000 more characters"]);
    await go("files?path=huge");
    await shows(".note").toEqual([expect.stringContaining("only its start")]);
  });

  test("empty and failed states say what to do, and the page recovers", async () => {
    const filesystem = await mount();
    const handler = workspaceHandler({ authorize: () => ({ filesystem, write: true }) });
    let failing = /^$/;
    const origin = await serve((request) =>
      failing.test(`${request.method} ${request.url}`)
        ? new Response("Bad gateway", { status: 502 })
        : handler(request),
    );
    const { shows, click, go } = await open(origin);
    const empty = {
      "": "No commits yet",
      files: "This folder is empty",
      snapshots: "No snapshots",
      "turn?tag.turn=1": "History has no such turn",
      "files?path=a": "Nothing is here",
      nowhere: "There is no view at this address",
    };
    for (const [view, title] of Object.entries(empty)) {
      await go(view);
      await shows(".empty h2").toEqual([title]);
    }

    await go("");
    failing = /api/;
    const revision = await commit(filesystem, { a: "1" }, { label: "during the outage" });
    await shows(".facts .bad").toEqual([expect.stringContaining("Offline")]);
    failing = /^$/;
    await shows(".label").toEqual(["during the outage"]);
    await shows(".bad").toEqual([]);

    failing = /api\/revert/;
    await go(`revert?revision=${revision}`);
    await shows(".notice.bad strong").toEqual(["This could not be loaded"]);
    failing = /^POST/;
    await click("Try again", "button");
    await click("Undo", "button");
    await shows(".notice p").toEqual([expect.stringContaining("look at the timeline before you repeat it")]);
  });
});
