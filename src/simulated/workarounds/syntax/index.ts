import type { Bash, CommandNode, PipelineNode, ScriptNode, WordNode } from "just-bash";
import { logCaught } from "../../../debug.ts";
import { runFile } from "../../commands/bash.ts";
import { asCommand } from "../../commands/call.ts";
import type { CommandBoundary, Execute } from "../command-boundary.ts";
import type { EndlessInput } from "../endless-input.ts";
import { Refusal } from "../notices.ts";
import type { ScriptFs } from "../script-fs.ts";
import { finishJobs, jobTasks, waitForJob } from "./background-jobs.ts";
import { spareCheckedLists } from "./checked-lists.ts";
import { markPlaces } from "./command-places.ts";
import { demand, endlessPipelines, enough } from "./endless-pipelines.ts";
import { scopeLogging } from "./exec-logging.ts";
import { addExitTraps } from "./exit-trap.ts";
import { ExportedFunctions, exportFunctions } from "./exported-functions.ts";
import { folderGlobs, folders } from "./folder-globs.ts";
import { mergedStderr } from "./merged-stderr.ts";
import { descriptorInput, nestedScripts, nestedTasks } from "./nested-scripts.ts";
import { type Node, nodesOf, pipelinesOf } from "./nodes.ts";
import { pipedStdin } from "./piped-stdin.ts";
import { decode, decodeArray, readText } from "./read-text.ts";
import type { Rewrite, Task } from "./rewrite.ts";
import { softRedirections } from "./soft-redirections.ts";
import { splitWords } from "./split-words.ts";
import { scopeOptions } from "./substitution-options.ts";
import { calculate, widenArithmetic } from "./wide-arithmetic.ts";

/** In order. Each is given the command as it was parsed, and the last ones may wrap it. */
const REWRITES: Rewrite[] = [
  mergedStderr,
  softRedirections,
  descriptorInput,
  nestedScripts,
  splitWords,
  waitForJob,
  exportFunctions,
];

function rewrite(ast: ScriptNode, isOwnShell: boolean, parseWord: (text: string) => WordNode | undefined): void {
  scopeLogging(ast);
  const nodes: Node[] = nodesOf(ast);
  const steps = [...REWRITES, folderGlobs(nodes)];
  for (const pipeline of nodes.filter((node): node is PipelineNode => node.type === "Pipeline")) {
    endlessPipelines(pipeline);
    pipeline.commands = pipeline.commands.map((node: CommandNode) =>
      steps.reduce((wrapped, step) => step(node) ?? wrapped, node),
    );
    pipedStdin(pipeline);
  }
  readText(nodes);
  spareCheckedLists(nodes);
  finishJobs(nodes);
  widenArithmetic(nodes, parseWord);
  scopeOptions(nodes);
  addExitTraps(isOwnShell ? [ast, ...nodes] : nodes);
}

/** Rewrites each script around the interpreter's faults. Returns the command that the rewritten scripts call. */
export function mendSyntax(bash: Bash, fs: ScriptFs, boundary: CommandBoundary, endless: EndlessInput): Execute {
  const exportedFunctions = new ExportedFunctions();
  let isForText = false;
  let isParsing = false;
  bash.registerTransformPlugin({
    name: "mend-syntax",
    transform({ ast }) {
      if (isParsing) return { ast };
      rewrite(ast, !isForText, parseWord);
      if (isForText) return { ast };
      for (const pipeline of pipelinesOf(ast)) markPlaces(pipeline, boundary);
      exportedFunctions.addTo(ast);
      return { ast };
    },
  });

  function parseWord(text: string): WordNode | undefined {
    isParsing = true;
    try {
      const node = bash.transform(`: ${text}`).ast.statements[0]?.pipelines[0]?.commands[0];
      return node?.type === "SimpleCommand" ? node.args[0] : undefined;
    } finally {
      isParsing = false;
    }
  }

  function rewritten(script: string): string {
    isForText = true;
    try {
      return bash.transform(script).script;
    } finally {
      isForText = false;
    }
  }

  const tasks: Record<string, Task> = {
    ...nestedTasks(fs, rewritten),
    ...jobTasks(),
    calculate,
    "export-functions": async (names) => exportedFunctions.export(names),
    decode,
    "decode-array": decodeArray,
    folders,
    demand: demand(endless),
    enough,
    pass: async (_args, { stdin }) => String(stdin),
    status: async ([status]) => Number(status),
  };
  const run = asCommand(runFile, { builtin: undefined, endless, fs });
  return async ([name = "", ...args], context) => {
    if (name === "run") return run(args, context);
    try {
      const outcome = (await (Object.hasOwn(tasks, name) ? tasks[name]?.(args, context) : undefined)) ?? 127;
      const [stdout, exitCode] =
        typeof outcome === "object" ? outcome : typeof outcome === "number" ? ["", outcome] : [outcome, 0];
      return { stdout, stdoutKind: "bytes", stderr: "", exitCode };
    } catch (error) {
      logCaught(error);
      if (error instanceof Refusal) return { stdout: "", stderr: `bash: ${error.message}\n`, exitCode: 2 };
      throw error;
    }
  };
}
