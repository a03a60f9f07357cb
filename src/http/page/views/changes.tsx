import { Folder, RotateCcw, Undo2 } from "lucide-preact";
import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type * as Api from "../../api-types.ts";
import { type Address, changed, link, type Params, tagParams, tagsIn } from "../address.ts";
import { useColours } from "../code/colours.ts";
import { Line } from "../code/line.tsx";
import { useCommits } from "../commits.ts";
import { revisionName } from "../format.ts";
import { useLoaded } from "../loading.ts";
import { ChangeList } from "../parts/change-list.tsx";
import { CommitRows, ExitCode, Older, Outcome, unlabelled } from "../parts/commit-rows.tsx";
import { Action, Heading } from "../parts/heading.tsx";
import { More } from "../parts/more.tsx";
import { Await, Empty, Failed, Notice } from "../parts/states.tsx";
import { Text, Time } from "../parts/text.tsx";
import { turnName, turnOf } from "../turns.ts";
import { useWorkspace } from "../workspace.ts";

/** Of a command's text, and of a turn's commands, so many are shown at first. */
const AT_FIRST = { lines: 12, commits: 8 };

export function CommitView({ params: { revision = "", path } }: Pick<Address, "params">): JSX.Element {
  const { write, shell } = useWorkspace();
  const around = { before: Number(revision) + 1, after: Number(revision) - 1 };
  const loaded = useLoaded<Api.Commits>(/^0*[1-9]\d*$/.test(revision) ? "commits" : undefined, around);
  const commits = loaded.data?.commits ?? [];
  return (
    <>
      <Heading title={`Revision ${revision}`} about={commits[0] && <Time time={commits[0].time} />}>
        {commits.length > 0 && (
          <>
            <Action href={link("files", { at: revision })} Icon={Folder}>
              Browse files
            </Action>
            {write && (
              <>
                <Action href={link("restore", { to: revision })} Icon={RotateCcw}>
                  Restore to here
                </Action>
                <Action href={link("revert", { revision })} Icon={Undo2}>
                  Undo
                </Action>
              </>
            )}
          </>
        )}
      </Heading>
      <div class="stack">
        {loaded.failure && <Failed failure={loaded.failure} retry={loaded.retry} />}
        {commits.map((commit, index) => (
          <Command key={index} commit={commit} hasShell={shell} />
        ))}
        <Changes params={{ revision, path }} />
      </div>
    </>
  );
}

function Command({ commit, hasShell }: { commit: Api.Commit; hasShell: boolean }): JSX.Element {
  const { label, tags = {}, process, exitCode, background } = commit;
  const [isWhole, setWhole] = useState(false);
  const isCommand = exitCode !== undefined || process !== undefined;
  const texts = useMemo(() => [label?.trimEnd().split("\n") ?? []], [label]);
  const [lines = []] = useColours(texts, isCommand ? "command.sh" : "");
  const turn = turnOf(commit);
  const others = Object.entries(tags).filter(([name]) => !turn || !(name in turn));
  return (
    <section class="card command" aria-label="Command">
      <div class="row">
        <Outcome commit={commit} />
        {label?.trim() ? (
          <pre class="grow">
            {lines.slice(0, isWhole ? undefined : AT_FIRST.lines).map((tokens, index) => (
              <div key={index}>
                <Line tokens={tokens} />
              </div>
            ))}
          </pre>
        ) : (
          <span class="grow quiet">{unlabelled(commit)}</span>
        )}
        <ExitCode commit={commit} />
      </div>
      {!isWhole && lines.length > AT_FIRST.lines && (
        <More onClick={() => setWhole(true)}>Show all {lines.length} lines</More>
      )}
      {(turn || others.length > 0 || process || background) && (
        <footer>
          {background && <span class="badge">background</span>}
          {turn && (
            <a href={link("turn", tagParams(turn))}>
              <Text>{turnName(turn)}</Text>
            </a>
          )}
          {process && hasShell && <a href={link("process", { id: process })}>Its process</a>}
          {others.map(([name, value]) => (
            <span key={name} class="quiet">
              <Text>{`${name}: ${value}`}</Text>
            </span>
          ))}
        </footer>
      )}
    </section>
  );
}

export function TurnView({ params }: Pick<Address, "params">): JSX.Element {
  const { write } = useWorkspace();
  const tags = tagsIn(params);
  const list = useCommits(tagParams(tags));
  const [isWhole, setWhole] = useState(false);
  const { commits, upTo } = list;
  const [newest] = commits;
  const isCut = !isWhole && commits.length > AT_FIRST.commits;
  return (
    <>
      <Heading title={turnName(tags) || "Turn"} about={newest && <Time time={newest.time} />}>
        {newest && (
          <Action href={link("files", { at: newest.revision })} Icon={Folder}>
            Browse files
          </Action>
        )}
        {newest && write && (
          <Action href={link("revert", tagParams(tags))} Icon={Undo2}>
            Undo this turn
          </Action>
        )}
      </Heading>
      <div class="stack">
        {newest && (
          <section class="card" aria-label="Commands">
            <CommitRows commits={isCut ? commits.slice(0, AT_FIRST.commits) : commits} />
            {isCut && <More onClick={() => setWhole(true)}>Show earlier commands</More>}
          </section>
        )}
        {!isCut && <Older list={list} />}
        {newest && <Changes params={{ ...tagParams(tags), path: params.path }} version={newest.revision} />}
        {!newest && upTo !== undefined && !list.isLoading && (
          <Empty title="History has no such turn">
            It wrote nothing, or it has been collected. <a href={link("")}>The timeline</a> has those that are kept.
          </Empty>
        )}
      </div>
    </>
  );
}

export function CompareView({ params: { from = "", to, path } }: Pick<Address, "params">): JSX.Element {
  const { write, revision } = useWorkspace();
  const until = to === undefined ? "" : `, up to ${revisionName(to)}`;
  return (
    <>
      <Heading title={`Changes since ${revisionName(from)}${until}`}>
        {write && (
          <Action href={link("restore", { to: from, path })} Icon={RotateCcw}>
            Restore
          </Action>
        )}
      </Heading>
      <div class="stack">
        <Changes params={{ from, to, path }} version={to ?? revision} />
      </div>
    </>
  );
}

function Changes({ params, version }: { params: Params; version?: unknown }): JSX.Element {
  const loaded = useLoaded<Api.Changes>("changes", params, version);
  return (
    <>
      {params.path && (
        <Notice tone="info" title={<Text>{`Only ${params.path} is shown`}</Text>}>
          <p>
            <a href={changed({ path: undefined })}>Show all changes</a>
          </p>
        </Notice>
      )}
      <Await loaded={loaded} what="the changes">
        {(changes) =>
          changes.total + changes.folded === 0 ? (
            <Empty title="No file differs">
              Files have the same contents and modes as before, though their times may have changed.
            </Empty>
          ) : (
            <ChangeList call="changes" params={params} changes={changes} />
          )
        }
      </Await>
    </>
  );
}
