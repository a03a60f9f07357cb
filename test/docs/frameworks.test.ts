import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { examples } from "./examples.ts";
import { runProgram } from "./program.ts";

const SHOW_NOTE = 'console.log(await filesystem.readFile("/workspace/note", "utf8")); await manager.close();';

function modelThatCalls(tool: string): string {
  return `
    import { scriptedModel } from ${JSON.stringify(join(import.meta.dirname, "../adapters/model.ts"))};
    const { model } = scriptedModel([["${tool}", { command: "echo hello > note" }]]);`;
}

describe.for([
  ["the AI SDK", "aiSdk", "bash", ["@mastra/core", "@flue/runtime"]],
  ["Mastra", "mastra", "mastra_workspace_execute_command", ["bash-tool", "@flue/runtime"]],
])("the example for %s", ([, name, tool, without]) => {
  test.for(examples(name))("runs ($manual)", async ({ blocks: [mount, example] }) => {
    expect(await runProgram(mount + modelThatCalls(tool) + example + SHOW_NOTE, { without })).toBe("hello\n\n");
  });
});

const PROVIDERS = ["just-bash", ...(hasBubblewrap ? ["bubblewrap"] : [])];

test.for(examples("deepagents").flatMap((example) => PROVIDERS.map((provider) => ({ ...example, provider }))))(
  "the recipe for deepagents works on $provider ($manual)",
  async ({ blocks: [mount, deepagents], provider }) => {
    const calls = [
      ["write_file", { file_path: "/workspace/src/it's é.ts", content: "const needle = 1;\n" }],
      ["edit_file", { file_path: "/workspace/src/it's é.ts", old_string: "1", new_string: "2" }],
      ["execute", { command: "echo 'needle too' > top.md" }],
      ["ls", { path: "/workspace" }],
      ["glob", { pattern: "**/*.ts", path: "/workspace" }],
      ["grep", { pattern: "needle", path: "/workspace" }],
      ["grep", { pattern: "needle", path: "/workspace", glob: "*.md" }],
      ["read_file", { file_path: "/workspace/src/it's é.ts" }],
    ];
    const model = `
    import { BaseChatModel } from "@langchain/core/language_models/chat_models";
    import { AIMessage } from "@langchain/core/messages";
    class Scripted extends BaseChatModel {
      _llmType() { return "scripted"; }
      bindTools() { return this; }
      async _generate(messages) {
        const results = messages.filter((message) => message.type === "tool").map(({ text }) => text);
        const [name, args] = ${JSON.stringify(calls)}[results.length] ?? [];
        if (!name) console.log(JSON.stringify(results));
        const tool_calls = name ? [{ id: "call-" + results.length, name, args }] : [];
        return { generations: [{ text: "", message: new AIMessage({ content: "", tool_calls }) }] };
      }
    }
    const model = new Scripted({});`;
    const program = `${mount + model + deepagents}await manager.close();`;
    const [, , , ls, glob, grep, narrowed, read] = JSON.parse(
      await runProgram(program, { env: { S3CFS_PROVIDER: provider } }),
    );
    expect(ls.split("\n").sort()).toEqual(["/workspace/src/ (directory)", "/workspace/top.md (11 bytes)"]);
    expect(glob).toMatch(/^(\/workspace\/)?src\/it's é.ts$/);
    for (const line of ["const needle = 2;", "needle too"]) expect(grep).toContain(line);
    expect([narrowed.includes("needle too"), narrowed.includes("const")]).toEqual([true, false]);
    expect(read).toContain("const needle = 2;");
  },
);

test.for(examples("http"))("HTTP serves ranges, and nothing outside /workspace ($manual)", async ({ blocks }) => {
  const requests = [
    ["é f"],
    ["é f", "bytes=2-4"],
    ["é f", "bytes=7-"],
    ["é f", "bytes=-2"],
    ["é f", "bytes=8-99"],
    ["é f", "bytes=10-"],
    ["é f", "bytes=0-1,3-4"],
    ["../secret"],
    ["."],
  ];
  const program = `${blocks.join("")}
    await filesystem.mkdir("/workspace");
    await filesystem.writeFile("/workspace/é f", "0123456789");
    await filesystem.writeFile("/secret", "x");
    for (const [path, range] of ${JSON.stringify(requests)}) {
      const headers = range ? { range } : {};
      const response = await serveFile(new Request("http://app.test/?" + new URLSearchParams({ path }), { headers }));
      console.log(response.status + " " + response.headers.get("Content-Range") + " " + (await response.text()));
    }`;
  expect((await runProgram(program)).split("\n").map((line) => line.trim())).toEqual([
    "200 null 0123456789",
    "206 bytes 2-4/10 234",
    "206 bytes 7-9/10 789",
    "206 bytes 8-9/10 89",
    "206 bytes 8-9/10 89",
    "416 bytes */10",
    "200 null 0123456789",
    "404 null",
    "404 null",
    "",
  ]);
});
