import { CURRENT, type Manual, RELEASED } from "./manual.ts";

/** A page's name in both manuals, or in each. The released one may have had no such example. */
type Page = string | { current: string; released?: string };

/** The examples that `pick` finds on a page. */
const on = (page: Page, pick: (manual: Manual, name: string) => string[][]) => (manual: Manual) => {
  const name = typeof page === "string" ? page : page[manual === RELEASED ? "released" : "current"];
  return name ? pick(manual, name) : [];
};
/** Pages whose TypeScript blocks are together one program, with assertions of its own. */
const wholePage = (page: Page) => on(page, (manual, name) => [manual.blocks(name, "ts")]);
/** One example, made of the blocks that hold these texts. */
const blocksWith = (page: Page, ...texts: string[]) =>
  on(page, (manual, name) => [texts.map((text) => manual.block(name, text))]);
/** Each script by itself. */
const scripts = (page: Page) => on(page, (manual, name) => manual.blocks(name, "sh").map((script) => [script]));
/** Every block, in order, for guides.test.ts to follow. */
const steps = (current: string) => on({ current }, (manual, name) => [manual.blocks(name)]);
const afterMount = (text: string) => blocksWith("frameworks.md", "new S3CachedFsManager", text);

const PAGES_WITH_SCRIPTS: Page[] = [
  "cli.md",
  { current: "cleanup.md", released: "workspaces.md" },
  { current: "backups.md" },
  { current: "import-export.md" },
];

/** Under each name, the examples that one test runs. An example is a list of code blocks. */
export const EXAMPLES = {
  readmeProgram: blocksWith("README.md", "new S3CachedFsManager"),
  readmeTerminal: blocksWith("README.md", "$ s3cfs"),
  tutorial: steps("tutorial.md"),
  codingAgent: steps("coding-agent.md"),
  appBuilder: steps("app-builder.md"),
  dataAgent: steps("data-agent.md"),
  serverless: blocksWith({ current: "deploying.md" }, "function handler("),
  attach: blocksWith({ current: "workspace-shell.md", released: "attach.md" }, "attach: {"),
  history: wholePage("history.md"),
  list: wholePage({ current: "cleanup.md", released: "workspaces.md" }),
  backups: wholePage({ current: "backups.md" }),
  hosted: blocksWith({ current: "providers.md" }, "./e2b.ts"),
  background: blocksWith({ current: "real-programs.md" }, "autosaveMs"),
  spawn: blocksWith({ current: "workspace-shell.md", released: "processes.md" }, ".spawn("),
  remote: blocksWith({ current: "providers.md" }, "type Machine"),
  secrets: wholePage({ current: "secrets.md" }),
  network: blocksWith({ current: "real-programs.md", released: "walls.md" }, "allow:"),
  exec: (manual) => [
    manual === RELEASED
      ? manual.blocks("semantics.md", "ts")
      : [manual.block("workspace-shell.md", "todo.txt"), manual.block("simulated-shell.md", "new Bash(")],
  ],
  commands: (manual) => PAGES_WITH_SCRIPTS.flatMap((page) => scripts(page)(manual)),
  mcpConfiguration: blocksWith({ current: "mcp.md", released: "cli.md" }, '"mcpServers"'),
  embeddedPage: blocksWith({ current: "http.md" }, "workspaceHandler({"),
  pythonClient: blocksWith({ current: "http.md" }, "urlopen"),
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
  isolation: blocksWith(
    { current: "simulated-shell.md", released: "isolation.md" },
    "defineCommand",
    'commands.mjs", import',
  ),
  git: blocksWith({ current: "simulated-shell.md", released: "shell.md" }, "createGit", "git.mjs"),
  provider: blocksWith("providers.md", "new S3CachedFsManager"),
  ownProvider: blocksWith("providers.md", "registerSandboxProvider", "new S3CachedFsManager"),
  mounts: (manual) => [
    [manual.block("stores.md", "region:"), manual.block(manual === RELEASED ? "stores.md" : "buckets.md", "kmsKeyId:")],
  ],
  policies: on({ current: "buckets.md", released: "stores.md" }, (manual, name) => [manual.blocks(name, "json")]),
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
