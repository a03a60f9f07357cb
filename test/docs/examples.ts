import { CURRENT, type Manual, RELEASED } from "./manual.ts";

/** Pages whose TypeScript blocks are together one program, with assertions of its own. */
const wholePage = (page: string) => (manual: Manual) => [manual.blocks(page, "ts")];
/** One example, made of the blocks that hold these texts. */
const blocksWith =
  (page: string, ...texts: string[]) =>
  (manual: Manual) => [texts.map((text) => manual.block(page, text))];
const afterMount = (text: string) => blocksWith("frameworks.md", "new S3CachedFsManager", text);

/** Under each name, the examples that one test runs. An example is a list of code blocks. */
export const EXAMPLES = {
  readmeProgram: blocksWith("README.md", "new S3CachedFsManager"),
  readmeTerminal: blocksWith("README.md", "$ s3cfs"),
  attach: wholePage("attach.md"),
  history: wholePage("history.md"),
  workspaces: wholePage("workspaces.md"),
  hosted: (manual) => (manual === RELEASED ? [] : wholePage("hosted.md")(manual)),
  machines: (manual) => (manual === RELEASED ? [] : wholePage("machines.md")(manual)),
  processes: wholePage("processes.md"),
  remote: (manual) => (manual === RELEASED ? [] : wholePage("remote.md")(manual)),
  secrets: (manual) => (manual === RELEASED ? [] : wholePage("secrets.md")(manual)),
  walls: wholePage("walls.md"),
  semantics: wholePage("semantics.md"),
  commands: (manual) =>
    ["cli.md", "workspaces.md"].flatMap((page) => manual.blocks(page, "sh")).map((script) => [script]),
  mcpConfiguration: (manual) => blocksWith(manual === RELEASED ? "cli.md" : "mcp.md", '"mcpServers"')(manual),
  flueAgent: (manual) => [
    [
      manual.block("README.md", "useSandbox("),
      manual.block("flue.md", '"use agent"'),
      manual.block("flue.md", "from: {"),
    ],
  ],
  flueShell: blocksWith("flue.md", ".spawn("),
  flueDatabase: blocksWith("flue.md", "// src/db.ts"),
  flueUndo: blocksWith("flue.md", "function undo("),
  aiSdk: afterMount("createBashTool"),
  mastra: afterMount("@mastra/core"),
  deepagents: afterMount("createDeepAgent"),
  http: afterMount("function serveFile("),
  isolation: blocksWith("isolation.md", "export default", "commandModules"),
  git: blocksWith("shell.md", "createGit", "commandModules"),
  provider: blocksWith("providers.md", "new S3CachedFsManager"),
  ownProvider: blocksWith("providers.md", "registerSandboxProvider", "new S3CachedFsManager"),
  mounts: blocksWith("stores.md", "region:", "kmsKeyId:"),
  policies: (manual) => [manual.blocks("stores.md", "json")],
  ownStore: blocksWith("stores.md", "store: ObjectStore"),
  threeForks: (manual) => [[manual.file("examples/three-forks/main.ts")]],
} satisfies Record<string, (manual: Manual) => string[][]>;

/** For `test.for`: each example as the current and the released manual have it, but once where they agree. */
export function examples(name: keyof typeof EXAMPLES, manuals = [CURRENT, RELEASED]) {
  const distinct = new Map<string, { manual: string; blocks: string[] }>();
  for (const manual of manuals) {
    for (const blocks of EXAMPLES[name](manual)) {
      const key = JSON.stringify(blocks);
      distinct.set(key, { manual: distinct.has(key) ? "both" : manual.name, blocks });
    }
  }
  return [...distinct.values()];
}
