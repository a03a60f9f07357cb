import type { ShellSetup } from "../provider/contract.ts";

/** What a model should know before it types a command. docs/reference/simulated-shell.md has the whole of it. */
export function describeShell({ cwd, options: { bashOptions = {}, commandModules = [] } }: ShellSetup): string {
  const { python, javascript, network, fetch, commands, customCommands = [] } = bashOptions;
  const own = customCommands.map(({ name }) => name);
  const extras = [
    python && "python3 (standard library only)",
    javascript && "js-exec",
    (network || fetch) && "curl",
    ...own,
  ];
  const tools = commands ?? [
    "the common file and text tools",
    "grep",
    "rg",
    "sed",
    "awk",
    "find",
    "jq",
    "diff",
    "patch",
    "tar",
    "zip",
    "sqlite3",
  ];
  const lacks = ["git", "node", "npm", !python && "python3", !(network || fetch) && "curl", "perl"].filter(
    (name) => name && !own.includes(name),
  );
  return [
    "This bash is simulated (just-bash), and cannot run or install real programs.",
    `It has ${[...tools, ...extras.filter(Boolean)].join(", ")}; \`ls /bin\` lists all.`,
    `${commandModules.length > 0 ? "Unless that shows them, it" : "It"} lacks ${lacks.join(", ")} and compilers.`,
    "A job started with & does not outlive the command.",
    'An option or feature that it lacks is refused on stderr as "not supported": find another way then.',
    `Each command starts afresh in ${cwd}: files last, while variables and the current folder do not.`,
  ].join(" ");
}
