import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { PROVIDER } from "../checkout/rig.ts";
import { tempDir } from "../support/temp.ts";
import { startAgent, type TestAgent } from "./agent.ts";
import { bash, edit, failed, glob, grep, ok, read, write } from "./script.ts";
import { newSite } from "./site.ts";

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterEach(closeAllSandboxes);
afterAll(() => agent.stop());

const containing = (text: string) => expect.stringContaining(text);

async function undoOfTheDocs() {
  const page = readFileSync(join(import.meta.dirname, "../../docs/reference/flue.md"), "utf8");
  const file = join(tempDir(), "undo.mts");
  writeFileSync(file, /## Undo.*?```ts\n(.*?)```/s.exec(page)[1]);
  return (await import(file)).undo;
}

describe.each(["just-bash", PROVIDER])("under %s", (provider) => {
  function setUp(options = {}, site = newSite()) {
    const managerConfig = { ...site.managerConfig, checkoutRoot: tempDir() };
    const factory = () => acceleratedFsSandbox({ ...site.tenants(), managerConfig, provider, ...options });
    agent.use(factory);
    return factory();
  }

  test("each tool call's commit is tagged, and the docs' button undoes one message", async () => {
    const id = `undo-${provider}`;
    const sandbox = setUp();
    await agent.send(id, write("list", "a\nb\nc\n"));
    await agent.send(id, edit("list", "a", "A"), bash("echo x > junk"), write("more", "y"));
    const sent = agent.lastContext();
    await agent.send(id, bash("echo d >> list"));

    const fs = await sandbox.filesystem(id);
    const tags = (await fs.history()).flatMap((commit) => commit.tags ?? []).reverse();
    const turns = [...new Set(tags.map(({ turn }) => turn))];
    expect(tags.map(({ turn }) => turns.indexOf(turn))).toEqual([0, 1, 1, 1, 2]);
    expect(new Set(tags.map(({ toolCall }) => toolCall)).size).toBe(5);
    for (const { toolCall } of tags.slice(0, 4)) expect(sent).toContain(`"toolCallId":"${toolCall}"`);

    const undo = await undoOfTheDocs();
    expect(await undo(fs, tags[2].toolCall)).toBe("Undone.");
    expect(await undo(fs, tags[1].toolCall)).toBe("It was undone already.");
    expect([await fs.readdir("/workspace"), await fs.readFile("/workspace/list", "utf8")]).toEqual([
      ["list"],
      "a\nb\nc\nd\n",
    ]);
    expect(await undo(fs, tags[0].toolCall)).toContain("/workspace/list");
    expect(await undo(fs, "unknown")).toContain("nothing");
  });

  test("every tool sees an attached folder, and Flue finds the skills in it", async () => {
    await newSite().elsewhere({}, async (filesystem) => {
      await filesystem.mkdir("/skills/pdf", { recursive: true });
      await filesystem.writeFile(
        "/skills/pdf/SKILL.md",
        "---\nname: pdf\ndescription: Folds paper cranes.\n---\nSteps.\n",
      );
      setUp({ attach: { "/workspace/.agents/skills": { filesystem, path: "/skills" } } });
      const skill = ".agents/skills/pdf/SKILL.md";
      const results = await agent.send(
        `skills-${provider}`,
        ...[
          read(skill),
          grep("cranes"),
          glob("*.md"),
          bash(`tail -1 ${skill}`),
          write(skill, "x"),
          edit(skill, "Steps", "x"),
        ],
      );
      expect(results).toEqual([
        ok(containing("Steps.")),
        ok(containing(`${skill}:3:description`)),
        ok(containing(skill)),
        ok(containing("Steps.")),
        failed(containing("EROFS")),
        failed(containing("EROFS")),
      ]);
      await agent.send(`listed-${provider}`);
      expect(agent.lastContext()).toContain("Folds paper cranes.");
    });
  });
});
