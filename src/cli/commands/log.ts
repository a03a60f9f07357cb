import type { Command } from "commander";
import { logging } from "../../debug.ts";
import { hasCode } from "../../errors.ts";
import type { HistoryOptions, S3CachedFs } from "../../index.ts";
import { type Commit, hasTags, workspaceOf } from "../../workspace/index.ts";
import { parseCount, parseWorkspacePath } from "../arguments.ts";
import { type ChangeOptions, Changes, declareFormats } from "../changes.ts";
import { collectTag, describeCommit } from "../commits.ts";
import { defineCommand } from "../define-command.ts";
import { UsageError } from "../failures.ts";
import { print, printJson, tell } from "../output.ts";
import { Revisions, splitAtDashes } from "../revisions.ts";

const PAGE = 500;
const FOLLOW_FROM_LAST = 10;

interface Query extends HistoryOptions {
  /** Only revisions above this one. */
  after?: number;
}

interface Options extends ChangeOptions, Pick<Query, "limit" | "before"> {
  tag?: Query["tags"];
  maxCount?: number;
  follow?: boolean;
}

export const log: Command = defineCommand<[string[]], Options>({
  name: "log",
  summary: "list commits, newest first",
  examples: [
    "s3cfs log -3 --stat",
    "s3cfs log HEAD~5.. -- src/index.ts",
    "s3cfs log --follow -w s3://my-bucket/agents/alice",
  ],
  declare: (command) =>
    declareFormats(command)
      .usage("[options] [revision or range] [[--] path]")
      .argument("[path...]", "only commits up to a revision or in a range such as 2..5, and that touched a path")
      .option("-n, --limit <count>", "at most this many; -3 is short for -n 3", parseCount)
      .option("--max-count <count>", "the same", parseCount)
      .option("--before <revision>", "only revisions below this number", parseCount)
      .option("--tag <name=value>", "only commits that have this tag; may be repeated", collectTag)
      .option("--oneline", "one line for each commit, as without it")
      .option("-f, --follow", "print the latest commits, oldest first, and then each new one"),
  async run(session, options, operands) {
    const { follow, stat, patch, nameStatus, nameOnly } = options;
    if (follow && options.before !== undefined) throw new UsageError("--follow and --before exclude each other");
    const fs = await session.openReadonly();
    const query = await queryOf(fs, operands, options);
    if (follow && query.before !== undefined) throw new UsageError("--follow takes no revision");
    const { json } = session.options;
    let shown: number | undefined;

    /** Commits that share a revision have its changes once. */
    async function changesOf({ revision }: Commit): Promise<Changes | undefined> {
      if (!(stat || patch || nameStatus || nameOnly) || revision === shown) return undefined;
      shown = revision;
      // What the oldest kept revision changed has been collected.
      const before = await workspaceOf(fs)
        .ancestor(revision, 1)
        .catch(logging((error) => (hasCode(error, "EINVAL") ? revision : Promise.reject(error))));
      return new Changes(fs, [before, revision], query.path ? [query.path] : [], options);
    }

    const all: object[] = [];
    let isEmpty = true;
    for await (const commit of follow ? newCommits(fs, query) : commits(fs, query)) {
      const changes = await changesOf(commit);
      isEmpty = false;
      if (json) {
        const item = { ...commit, changes: await changes?.toJson() };
        if (follow) await printJson(item, 0);
        else all.push(item);
      } else {
        await print(describeCommit(commit));
        await changes?.print();
      }
    }
    if (json) await printJson(all);
    else if (isEmpty && query.path && query.limit !== 0) tell(`No commit that matches has touched ${query.path}.`);
  },
});

/** A word that could be either is a path if a commit has touched one of that name, unless `--` follows it. */
async function queryOf(fs: S3CachedFs, operands: string[], options: Options): Promise<Query> {
  const { words, paths, hasDashes } = splitAtDashes(operands);
  const { counts = [], names = [] } = Object.groupBy(words, (word) => (/^-\d+$/.test(word) ? "counts" : "names"));
  const limits = [...counts.map((word) => parseCount(word.slice(1))), options.limit, options.maxCount];
  const [limit, another] = limits.filter((given) => given !== undefined);
  if (another !== undefined) throw new UsageError("log takes one of -COUNT, --limit and --max-count");
  const query: Query = { limit, before: options.before, tags: options.tag };
  const revisions = await Revisions.of(fs);
  const [first] = names;
  const isPath = async (word: string): Promise<boolean> =>
    !revisions.names(word) || (await fs.history({ limit: 1, path: parseWorkspacePath(word) })).length > 0;
  if (first !== undefined && ((hasDashes && paths.length > 0) || names.length > 1 || !(await isPath(first)))) {
    names.shift();
    const [from, to] = (await revisions.range(first)) ?? [undefined, first];
    query.after = from === undefined ? undefined : await revisions.number(from);
    query.before = Math.min(query.before ?? Infinity, (await revisions.number(to)) + 1);
  }
  const [path, ...more] = [...names.map(parseWorkspacePath), ...paths];
  if (more.length > 0) throw new UsageError("log takes one revision or range, and one path");
  return { ...query, path };
}

async function* commits(
  fs: S3CachedFs,
  { limit = Infinity, after = -1, before, path, tags }: Query,
): AsyncGenerator<Commit> {
  for (let left = limit; left > 0; ) {
    // No more revisions than numbers can lie in a range.
    const room = (before ?? Infinity) - after - 1;
    const page = room > 0 ? await fs.history({ limit: Math.min(left, PAGE, room), before, path, tags }) : [];
    if (page.length === 0) return;
    yield* page.slice(0, left).filter(({ revision }) => revision > after);
    left -= page.length;
    before = page.at(-1)?.revision;
  }
}

async function* newCommits(fs: S3CachedFs, { limit = FOLLOW_FROM_LAST, path, tags }: Query): AsyncGenerator<Commit> {
  const after = fs.revision;
  yield* (await Array.fromAsync(commits(fs, { limit, before: after + 1, path, tags }))).reverse();
  for await (const { changes: _, ...commit } of fs.watch({ after, path })) {
    if (hasTags(commit, tags ?? {})) yield commit;
  }
}
