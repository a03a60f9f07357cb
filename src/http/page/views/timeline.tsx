import { FileDiff, Folder, MessageSquare, Search, Undo2 } from "lucide-preact";
import type { JSX } from "preact";
import { type Address, link, tagParams } from "../address.ts";
import { useCommits } from "../commits.ts";
import { CommitRows, Older } from "../parts/commit-rows.tsx";
import { Filter } from "../parts/filter.tsx";
import { Action, Heading } from "../parts/heading.tsx";
import { Empty } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";
import { type Group, groupByTurn, turnName } from "../turns.ts";
import { useWorkspace } from "../workspace.ts";

export function TimelineView({ params: { text, path } }: Pick<Address, "params">): JSX.Element {
  return (
    <>
      <Heading title={path ? `History of ${path}` : "Timeline"}>
        <Filter name="text" value={text} label="Filter by text" Icon={Search} />
        <Filter name="path" value={path} label="Filter by path" Icon={Folder} />
      </Heading>
      <Timeline key={link("", { text, path })} text={text} path={path} />
    </>
  );
}

function Timeline({ text, path }: { text: string | undefined; path: string | undefined }): JSX.Element {
  const { oldest } = useWorkspace();
  const list = useCommits({ text, path });
  const isWhole = !list.isLoading && !list.failure && list.next === undefined;
  if (isWhole && list.commits.length === 0) {
    return text || path ? (
      <Empty title="No commit matches">
        Text is looked for in commands and tags. A path is a file's or a folder's whole name, such as{" "}
        <code>src/app.ts</code>. <a href={link("")}>Clear the filters</a>
      </Empty>
    ) : (
      <Empty title={oldest > 0 ? "No commit is kept" : "No commits yet"}>
        Each command that changes a file appears here as it lands. Leave this page open, and put your agent to work.
      </Empty>
    );
  }
  return (
    <div class="stack">
      {groupByTurn(list.commits).map((group) => (
        <Turn key={`${group.commits.at(-1)?.revision} ${JSON.stringify(group.tags)}`} group={group} path={path} />
      ))}
      {list.commits.length === 0 && !list.isLoading && list.next !== undefined && (
        <p class="end">No commit matches since revision {list.next}.</p>
      )}
      <Older list={list} />
      {isWhole && (
        <p class="end">
          {oldest > 0 ? "History is kept from " : "History begins at "}
          <a href={link("files", { at: oldest })}>revision {oldest}</a>.
        </p>
      )}
    </div>
  );
}

function Turn({ group: { tags, commits }, path }: { group: Group; path: string | undefined }): JSX.Element {
  const { write } = useWorkspace();
  return (
    <section class="card" aria-label={tags ? turnName(tags) : "Commits outside a turn"}>
      {tags && (
        <header>
          <MessageSquare class="quiet" />
          <h2 class="grow clipped">
            <a href={link("turn", { ...tagParams(tags), path })} data-stop>
              <Text>{turnName(tags)}</Text>
            </a>
          </h2>
          <Action href={link("turn", { ...tagParams(tags), path })} Icon={FileDiff}>
            Changes
          </Action>
          {write && (
            <Action href={link("revert", tagParams(tags))} Icon={Undo2}>
              Undo
            </Action>
          )}
        </header>
      )}
      <CommitRows commits={commits} params={{ path }} />
    </section>
  );
}
