import { existsSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { closeAllSandboxes } from "../../flue/index.ts";
import { checkout } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";
import { bash, edit, failed, glob, grep, ok, read, type Step, script, write } from "./script.ts";
import { newSite } from "./site.ts";

afterEach(closeAllSandboxes);

const containing = (text: string) => expect.stringContaining(text);

/** These versions have no `start`, so an agent is set up as their generated servers do it. */
const VERSIONS = [
  {
    name: "flue-0.11",
    models: "index.js",
    harness: (context, agent) => context.init(agent),
  },
  {
    name: "flue-1.0",
    models: "compat.js",
    harness: (context, agent) => context.initializeRootHarness(agent),
  },
];

describe.each(VERSIONS)("a real agent of $name", ({ name, models, harness }) => {
  async function setUp(options) {
    const home = join(checkout, "node_modules", name);
    const flue = await import(join(home, "dist/index.mjs"));
    const { createFlueContext, InMemorySessionStore } = await import(join(home, "dist/internal.mjs"));
    const pi = await import(join(home, "node_modules/@earendil-works/pi-ai/dist", models));
    vi.resetModules();
    vi.doMock("@flue/runtime", () => flue);
    const { acceleratedFsSandbox } = await import("../../flue/index.ts");

    const faux = pi.registerFauxProvider();
    const model = script(pi);
    faux.setResponses(Array(100).fill(model.respond));
    const agent = flue.createAgent(() => ({ model: "faux/model", sandbox: acceleratedFsSandbox(options) }));
    return async (id: string, ...steps: Step[]) => {
      const context = createFlueContext({
        id,
        env: {},
        agentConfig: { resolveModel: () => faux.getModel() },
        defaultStore: InMemorySessionStore && new InMemorySessionStore(),
      });
      const { message, results } = model.plan(steps);
      await (await (await harness(context, agent)).session()).prompt(message);
      return results;
    };
  }

  test("uses all six tools, and finds its files again", async () => {
    const send = await setUp(newSite().tenants());
    const first = await send("One", write("a/b/file.ts", "needle\n"), edit("a/b/file.ts", "needle", "needles"));
    expect(first).toEqual([ok(containing("Successfully")), ok(containing("Successfully"))]);
    await closeAllSandboxes();
    expect(
      await send(
        "One",
        read("a/b/file.ts"),
        grep("needle", { include: "*.ts" }),
        grep("absent"),
        glob("*.ts"),
        bash("sleep 0.2; wc -l < a/b/file.ts", 100),
        bash("sleep 60", 0.05),
      ),
    ).toEqual([
      ok("needles\n"),
      ok("./a/b/file.ts:1:needles"),
      ok("No matches found."),
      ok("./a/b/file.ts"),
      ok("1"),
      ok(containing("code 124")),
    ]);
    expect(await send("one", glob("*"))).toEqual([ok("No files found matching pattern.")]);
  });

  test("sends only its bash tool to a real provider", async () => {
    const checkoutRoot = join(tempDir(), "checkouts");
    const send = await setUp({ ...newSite().options(), managerConfig: { checkoutRoot }, provider: "local" });
    const [, ...found] = await send("a", write(".a/file", "it's\n"), grep("it's"), glob("f*"));
    expect(found).toEqual([ok("./.a/file:1:it's"), ok("./.a/file")]);
    expect(existsSync(checkoutRoot)).toBe(false);
    expect(await send("a", bash("rg --version"), bash("git init -q && pwd"))).toEqual([
      ok(expect.stringMatching(/^ripgrep|^bash.*not found/)),
      ok(containing(checkoutRoot)),
    ]);
  });

  test("loses no parallel edit, by one name or two, and is told where its glob was cut", async () => {
    const site = newSite();
    const send = await setUp(site.options());
    const results = await send(
      "a",
      bash(
        "printf 'a b c' > AGENTS.md; ln -s AGENTS.md CLAUDE.md; mkdir node_modules; touch node_modules/{1..1000}.md",
      ),
      { parallel: [edit("AGENTS.md", "a", "A"), edit("CLAUDE.md", "b", "B"), edit("AGENTS.md", "c", "C")] },
      glob("*.md"),
    );
    expect(await site.read("/workspace/AGENTS.md")).toBe("A B C");
    expect(results.at(-1).text).toMatch(/^\.\/AGENTS.md\n.*Showing 1000 of 1001 files/s);
  });

  test("is told when a search fails", async () => {
    const site = newSite();
    const send = await setUp(site.options({ leaseMs: 1 }));
    const results = await send(
      "a",
      () => site.refuse("get", "list"),
      grep("x"),
      glob("it's\n*"),
      () => site.refuse(),
    );
    expect(results).toEqual([failed(containing("EACCES")), failed(containing("EACCES"))]);
  });

  test("has oversized output kept under output.maxBytes, which does not cut its searches", async () => {
    const send = await setUp({ ...newSite().options(), output: { maxBytes: 4000 } });
    const [shown, found] = await send("a", bash("seq 3000"), grep(".", { path: "/tmp" }));
    expect(shown.text).toMatch(/\n3000\n+\[Output truncated.*Full output: \/tmp\//);
    expect(found.text).toMatch(/^\/tmp\/\S+:1:1\n.*Showing 100 of 3000 matches/s);
  });
});
