import { LoaderCircle } from "lucide-preact";
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type * as Api from "../../api-types.ts";
import { type Address, change, link, type Params, tagParams, tagsIn } from "../address.ts";
import { type Failure, post } from "../api.ts";
import { count, revisionName, shortPath } from "../format.ts";
import { useLoaded } from "../loading.ts";
import { ChangeList } from "../parts/change-list.tsx";
import { CommitCells } from "../parts/commit-rows.tsx";
import { Heading } from "../parts/heading.tsx";
import { Await, Empty, Failed, Notice } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";
import { turnName } from "../turns.ts";
import { useWorkspace } from "../workspace.ts";

const LISTED_PATHS = 20;
const LISTED_COMMITS = 5;

export function RevertView({ params }: Pick<Address, "params">): JSX.Element {
  const { revision, path, onConflict } = params;
  const tags = revision === undefined ? tagsIn(params) : undefined;
  const name = tags ? turnName(tags).replace(/^Turn/, "turn") : `revision ${revision}`;
  return (
    <Rewrite
      call="revert"
      asked={{ revision: revision === undefined ? undefined : Number(revision), path, onConflict }}
      tags={tags}
      title={`Undo ${name}${within(path)}`}
      about="Takes back what it changed as a new commit, and keeps later work."
      verb="Undo"
      done="Undone"
      theirs="Take the undone state"
      nothing="Its changes have been taken back already, or it made none that can be."
    >
      <Commands
        title="Its commands"
        params={tags ? tagParams(tags) : { before: Number(revision) + 1, after: Number(revision) - 1 }}
      />
    </Rewrite>
  );
}

export function RestoreView({ params: { to = "", path } }: Pick<Address, "params">): JSX.Element {
  return (
    <Rewrite
      call="restore"
      asked={{ to: /^\d+$/.test(to) ? Number(to) : to, path }}
      title={`Restore ${path ? shortPath(path) : "the workspace"} to ${revisionName(to)}`}
      about="Brings back that state as a new commit. Later work there goes, and stays in history."
      verb="Restore"
      done="Restored"
      nothing="The files are as they were then."
    />
  );
}

export function MergeView({ params: { fork = "", path, onConflict } }: Pick<Address, "params">): JSX.Element {
  return (
    <Rewrite
      call="merge"
      asked={{ fork, path, onConflict }}
      title={`Review ${fork}${within(path)}`}
      about="What it has changed since the two last met. A merge brings that in as one commit."
      verb="Merge"
      done="Merged"
      theirs="Take the fork's"
      nothing="This workspace has all of its changes already."
    >
      <Commands title="Its latest commands" params={{ fork }} />
    </Rewrite>
  );
}

function within(path: string | undefined): string {
  return path ? `, only in ${shortPath(path)}` : "";
}

/** The preview tells of a failure, since it reads the same history. */
function Commands({ title, params }: { title: string; params: Params }): JSX.Element | null {
  const { data } = useLoaded<Api.Commits>("commits", { ...params, limit: LISTED_COMMITS });
  if (!data?.commits[0]) return null;
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
      </header>
      <ol class="rows">
        {data.commits.map((commit, index) => (
          <li key={index} class="row">
            <CommitCells commit={commit} />
          </li>
        ))}
      </ol>
      {data.next !== undefined && <footer class="quiet">There may be earlier ones.</footer>}
    </section>
  );
}

interface Props {
  call: string;
  asked: Params;
  tags?: Api.Tags | undefined;
  title: string;
  about: string;
  verb: string;
  done: string;
  /** Names the other side of a conflict. */
  theirs?: string;
  /** Why nothing would change. */
  nothing: string;
  children?: ComponentChildren;
}

type Progress = { isRunning: true } | { failure: Failure } | { applied: Api.Applied };

/** Shows what a call would change, and makes it only if that still holds. The preview does not move by itself. */
function Rewrite({ call, asked, tags, title, about, verb, done, theirs, nothing, children }: Props): JSX.Element {
  const { write } = useWorkspace();
  const params = { ...asked, ...tagParams(tags ?? {}) };
  const loaded = useLoaded<Api.Preview>(call, params);
  const [progress, setProgress] = useState<Progress>();
  // The choices stay, with the focus, while the preview for another is loading.
  const conflicting = useRef<Api.Preview>(undefined);
  if (loaded.data) conflicting.current = loaded.data.conflictCount > 0 ? loaded.data : undefined;

  async function confirm({ seen }: Api.Preview): Promise<void> {
    setProgress({ isRunning: true });
    try {
      setProgress({ applied: await post<Api.Applied>(call, { ...asked, tags, seen }) });
    } catch (error) {
      setProgress({ failure: error as Failure });
      loaded.retry();
    }
  }

  if (progress && "applied" in progress) return <Done title={title} done={done} applied={progress.applied} />;
  const isRunning = progress !== undefined && "isRunning" in progress;
  const preview = loaded.data;
  const mayConfirm = preview && !preview.stopped && preview.total + preview.folded + preview.conflictCount > 0;
  return (
    <>
      <Heading title={title} about={about}>
        {write && (
          <>
            <a class="button" href={link(call === "merge" ? "forks" : "")}>
              Cancel
            </a>
            <button
              type="button"
              class="button primary"
              disabled={!mayConfirm || isRunning}
              // The second half of a double click on the link that led here is no consent.
              onClick={({ detail }) => preview && detail < 2 && confirm(preview)}
            >
              {isRunning && <LoaderCircle class="spin" />}
              {verb}
            </button>
          </>
        )}
      </Heading>
      <div class="stack">
        {isRunning && <Notice tone="info" title="Working. If an agent is writing, this waits for its turn." />}
        {progress && "failure" in progress && <Failed failure={progress.failure} title={`${verb} did not succeed`} />}
        {conflicting.current && (
          <Conflicts
            preview={conflicting.current}
            chosen={asked.onConflict}
            theirs={theirs ?? ""}
            isDisabled={isRunning}
          />
        )}
        {preview && preview.skippedCount > 0 && (
          <Notice
            tone="info"
            title={`${count(preview.skippedCount, "path")} that background processes wrote will stay`}
          >
            <Paths paths={preview.skipped} total={preview.skippedCount} />
          </Notice>
        )}
        {children}
        <Await loaded={loaded} what="what would change">
          {(changes) => {
            if (changes.stopped) return <Markers call={call} params={params} />;
            if (changes.total + changes.folded > 0)
              return <ChangeList {...{ call, params, changes }} verb="would change" conflicts={changes.conflicts} />;
            return (
              <Empty title="No file would change">{changes.conflictCount > 0 ? "What is here stays." : nothing}</Empty>
            );
          }}
        </Await>
      </div>
    </>
  );
}

/** While a conflict stops the call, what it would be with markers shows best where the sides differ. */
function Markers({ call, params: given }: { call: string; params: Params }): JSX.Element {
  const params = { ...given, onConflict: "markers" };
  const loaded = useLoaded<Api.Preview>(call, params);
  return (
    <Await loaded={loaded} what="the conflicts">
      {(changes) =>
        changes.stopped ? (
          <Empty title="Not every conflict is in a text">Choose a side above to see what would change.</Empty>
        ) : (
          <ChangeList {...{ call, params, changes }} verb="with the conflicts marked" conflicts={changes.conflicts} />
        )
      }
    </Await>
  );
}

interface ConflictsProps {
  preview: Api.Preview;
  chosen: Params[string];
  theirs: string;
  isDisabled: boolean;
}

function Conflicts({ preview: { conflicts, conflictCount }, chosen, theirs, isDisabled }: ConflictsProps): JSX.Element {
  const choices = { ours: "Keep what is here", theirs, markers: "Keep both, with markers" };
  return (
    <Notice tone="warning" title={`${count(conflictCount, "conflict")}: both sides have changed the same thing`}>
      <Paths paths={conflicts} total={conflictCount} />
      <fieldset class="choices" disabled={isDisabled}>
        <legend>Where they conflict:</legend>
        {Object.entries(choices).map(([value, name]) => (
          <label key={value}>
            <input
              type="radio"
              name="onConflict"
              checked={value === chosen}
              onChange={() => change({ onConflict: value })}
            />
            {name}
          </label>
        ))}
      </fieldset>
    </Notice>
  );
}

function Paths({ paths, total }: { paths: string[]; total: number }): JSX.Element {
  return (
    <ul class="paths">
      {paths.slice(0, LISTED_PATHS).map((path) => (
        <li key={path}>
          <code>
            <Text>{shortPath(path)}</Text>
          </code>
        </li>
      ))}
      {total > LISTED_PATHS && <li>and {(total - LISTED_PATHS).toLocaleString("en-US")} more</li>}
    </ul>
  );
}

function Done({ title, done, applied }: { title: string; done: string; applied: Api.Applied }): JSX.Element {
  const { revision, changed, conflicts } = applied;
  const next = useRef<HTMLAnchorElement>(null);
  useEffect(() => next.current?.focus(), []);
  return (
    <>
      <Heading title={title} />
      <Notice tone="good" title={changed ? `${done} as revision ${revision}` : `${done}, and no file had to change`}>
        <p>
          {conflicts.length > 0 && `${count(conflicts.length, "conflict")} went as you chose. `}
          {changed && "It is a commit like any other, so it can be undone too."}
        </p>
        <div class="actions">
          <a class="button" href={link("")} ref={next}>
            Back to the timeline
          </a>
          {changed && (
            <a class="button" href={link("commit", { revision })}>
              See the commit
            </a>
          )}
        </div>
      </Notice>
    </>
  );
}
