import { dirname } from "node:path";
import { AgentRunError, init, observe, useModel, useSandbox } from "@flue/runtime";
import { start } from "@flue/runtime/node";
import { Command, Option } from "commander";
// In your own project: "s3-bun-cached-fs/flue".
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { SCRIPTED_MODEL, scriptedModel } from "./scripted-model.ts";

const program = new Command("npm start --")
  .description("Runs a Flue agent that keeps a journal in its workspace. Run it again, and it carries on.")
  .argument("[message...]", "what to tell the agent")
  .option("--directory <folder>", "keep the workspace in this local folder", ".s3cfs")
  .addOption(
    new Option("--bucket <name>", "keep it in this S3 bucket, with your AWS_* settings").conflicts("directory"),
  )
  .option("--prefix <prefix>", "where in the bucket or folder")
  .option("--endpoint <url>", "an S3-compatible server, such as MinIO")
  .option("--model <provider/model>", "a real model, with its key in the environment", SCRIPTED_MODEL)
  .addOption(
    new Option("--provider <name>", "with bubblewrap or local, it runs a real test and git").env("S3CFS_PROVIDER"),
  )
  .parse();

const { directory, bucket, prefix, endpoint, model, provider } = program.opts();
const message = program.args.join(" ") || "Add a note about this run to the journal.";
const mount = { ...(bucket === undefined ? { directory } : { bucket }), prefix, endpoint };

// A sandbox shows the programs under /usr. The Node that runs this may lie elsewhere.
const expose = process.execPath.startsWith("/usr/") ? [] : [dirname(dirname(process.execPath))];
const hasRealPrograms = Boolean(provider) && provider.toLowerCase() !== "just-bash";
const options = { mount, provider: hasRealPrograms ? { type: provider, expose } : "just-bash" };

function Journalist(): string {
  useModel(model);
  useSandbox(acceleratedFsSandbox(options));
  return (
    "You keep a journal: one file a run in notes/, gathered in journal.md. Look at what is there before you add to it." +
    (hasRealPrograms ? " Then check it with `node --test`, and commit it with git." : "")
  );
}

observe((event) => {
  if (event.type === "tool_start") console.log(`> ${event.toolName} ${JSON.stringify(event.args)}`);
  if (event.type !== "tool") return;
  const { content = [] } = event.result as { content?: { text?: string }[] };
  for (const { text = "" } of content) console.log(text.replace(/^/gm, "  "));
});

const flue = await start({
  agents: [Journalist],
  providers: model === SCRIPTED_MODEL ? [scriptedModel(message, hasRealPrograms)] : undefined,
});
try {
  const files = await acceleratedFsSandbox(options).filesystem();
  console.log(`Files in the workspace in ${bucket ?? directory}: ${files.stats().files}\n`);
  const agent = init(Journalist, { id: "quickstart" });
  const reply = await agent.read(await agent.dispatch(message));
  console.log(`\n${reply.text}`);
} catch (error) {
  // Flue's own error says only that the run failed.
  const { message, cause } = error as Error & { cause?: Error };
  console.error(error instanceof AgentRunError ? (cause?.message ?? message) : message);
  process.exitCode = 1;
} finally {
  await flue.stop();
  await closeAllSandboxes();
}
