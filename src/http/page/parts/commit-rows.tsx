import { Check, ChevronRight, Pencil, Save, X } from "lucide-preact";
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import type * as Api from "../../api-types.ts";
import { link, type Params } from "../address.ts";
import type { CommitList } from "../commits.ts";
import { count } from "../format.ts";
import { useSize } from "../sizes.ts";
import { withSavesFolded } from "../turns.ts";
import { More } from "./more.tsx";
import { Failed, Loading } from "./states.tsx";
import { Text, Time } from "./text.tsx";

const LABEL_LENGTH = 200;
const SAVES_AT_ONCE = 50;

/** `params` go into each commit's link. */
export function CommitRows({ commits, params }: { commits: Api.Commit[]; params?: Params }): JSX.Element {
  const seen = new Map<number, number>();
  // Commands that ran side by side share a revision.
  const keyOf = ({ revision }: Api.Commit): string =>
    `${revision} ${seen.set(revision, (seen.get(revision) ?? 0) + 1).get(revision)}`;
  return (
    <ol class="rows">
      {withSavesFolded(commits).map((row) =>
        Array.isArray(row) ? (
          <Saves key={keyOf(row.at(-1) as Api.Commit)} saves={row} params={params} />
        ) : (
          <CommitRow key={keyOf(row)} commit={row} params={params} />
        ),
      )}
    </ol>
  );
}

function Saves({ saves, params }: { saves: Api.Commit[]; params: Params | undefined }): JSX.Element {
  const [shown, setShown] = useState(0);
  return (
    <li>
      <details onToggle={({ currentTarget }) => setShown(currentTarget.open ? SAVES_AT_ONCE : 0)}>
        <summary class="row saves" data-stop>
          <ChevronRight class="chevron" />
          <span class="grow">{count(saves.length, "background save")}</span>
          <Time time={(saves[0] as Api.Commit).time} />
        </summary>
        <ol class="rows nested">
          {saves.slice(0, shown).map((save) => (
            <CommitRow key={save.revision} commit={save} params={params} />
          ))}
        </ol>
        {shown > 0 && shown < saves.length && (
          <More onClick={() => setShown(shown + SAVES_AT_ONCE)}>Show more saves</More>
        )}
      </details>
    </li>
  );
}

function CommitRow({ commit, params }: { commit: Api.Commit; params: Params | undefined }): JSX.Element {
  const { revision } = commit;
  return (
    <li>
      <a class="row" href={link("commit", { revision, ...params })} data-stop>
        <CommitCells commit={commit}>
          <SizeOf commit={commit} />
          <span class="revision" title="Revision">
            #{revision}
          </span>
        </CommitCells>
      </a>
    </li>
  );
}

/** What a commit's row holds. `children` stand between its exit code and its time. */
export function CommitCells({ commit, children }: { commit: Api.Commit; children?: ComponentChildren }): JSX.Element {
  return (
    <>
      <Outcome commit={commit} />
      <span class="grow">
        <Label commit={commit} />
      </span>
      <span class="details">
        <ExitCode commit={commit} />
        {children}
        <Time time={commit.time} />
      </span>
    </>
  );
}

export function Outcome({ commit: { exitCode, background } }: { commit: Api.Commit }): JSX.Element {
  if (exitCode === undefined) return background ? <Save class="quiet" /> : <Pencil class="quiet" />;
  return exitCode === 0 ? <Check class="added" /> : <X class="deleted" />;
}

export function ExitCode({ commit: { exitCode } }: { commit: Api.Commit }): JSX.Element {
  if (exitCode === undefined) return <span class="exit" />;
  return (
    <span class="exit">
      <span class={exitCode === 0 ? "badge" : "badge bad"}>exit {exitCode}</span>
    </span>
  );
}

/** What stands for a commit that has no label. */
export function unlabelled({ background, exitCode }: Api.Commit): string {
  if (background) return "Work of background processes";
  return exitCode === undefined ? "A direct write" : "A command whose text was not kept";
}

function Label({ commit }: { commit: Api.Commit }): JSX.Element {
  if (!commit.label?.trim()) return <span class="label quiet">{unlabelled(commit)}</span>;
  return <OneLine text={commit.label} />;
}

export function OneLine({ text }: { text: string }): JSX.Element {
  const whole = text.trim();
  const start = whole.slice(0, LABEL_LENGTH);
  return (
    <code class="label">
      <Text keep={"\t"}>{start.replace(/\r?\n\s*/g, " ↵ ")}</Text>
      {start !== whole && <span class="quiet"> …</span>}
    </code>
  );
}

function SizeOf({ commit }: { commit: Api.Commit }): JSX.Element {
  const size = useSize(commit);
  if (!size) return <span class="size">{size === null ? "size unknown" : <span class="placeholder" />}</span>;
  const { files, folded = 0, approximate, insertions, deletions } = size;
  const shown =
    files === folded && folded > 0 ? `${folded.toLocaleString("en-US")} ignored` : count(files - folded, "file");
  return (
    <span class="size" title={folded > 0 ? `${count(folded, "file")} that git ignores, or in .git` : undefined}>
      {approximate && "about "}
      {shown} <LineCounts insertions={insertions} deletions={deletions} />
    </span>
  );
}

export function LineCounts({ insertions, deletions }: Pick<Api.Size, "insertions" | "deletions">): JSX.Element | null {
  if (!insertions && !deletions) return null;
  return (
    <span class="line-counts">
      {Boolean(insertions) && <span class="added">+{insertions?.toLocaleString("en-US")}</span>}
      {Boolean(deletions) && <span class="deleted">−{deletions?.toLocaleString("en-US")}</span>}
    </span>
  );
}

/** What follows a list of commits. */
export function Older({ list }: { list: CommitList }): JSX.Element | null {
  const { failure, isLoading, next, loadOlder } = list;
  if (failure) return <Failed failure={failure} retry={loadOlder} />;
  if (isLoading) return <Loading what={next === undefined ? "commits" : `commits before revision ${next}`} />;
  return next === undefined ? null : <More onClick={loadOlder}>Show older commits</More>;
}
