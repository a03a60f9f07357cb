import { Bookmark, FileDiff, LoaderCircle, RotateCcw } from "lucide-preact";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type * as Api from "../../api-types.ts";
import { link } from "../address.ts";
import { type Failure, post } from "../api.ts";
import { count, size } from "../format.ts";
import { useLoaded } from "../loading.ts";
import { Action, Heading } from "../parts/heading.tsx";
import { Some } from "../parts/more.tsx";
import { Await, Empty, Failed, Notice } from "../parts/states.tsx";
import { Text, Time } from "../parts/text.tsx";
import { useWorkspace } from "../workspace.ts";

export function SnapshotsView(): JSX.Element {
  const { write, revision } = useWorkspace();
  const loaded = useLoaded<Api.Snapshots>("snapshots", {}, revision);
  return (
    <>
      <Heading
        title="Snapshots"
        about="Named revisions. They outlive the rest of history, and forks start from them."
      />
      <div class="stack">
        {write && <NewSnapshot last={loaded.data?.snapshots[0]} onTaken={loaded.retry} />}
        <Await loaded={loaded} what="the snapshots">
          {({ snapshots }) =>
            snapshots.length === 0 ? (
              <Empty title="No snapshots">
                {write ? "Take one above before a risky change." : "Somebody with write access can take one."}
              </Empty>
            ) : (
              <section class="card" aria-label="Snapshots">
                <Some items={snapshots} what="snapshots">
                  {(snapshot) => <Row key={snapshot.name} snapshot={snapshot} />}
                </Some>
              </section>
            )
          }
        </Await>
      </div>
    </>
  );
}

function Row({ snapshot: { name, revision, time } }: { snapshot: Api.Snapshot }): JSX.Element {
  const { write } = useWorkspace();
  return (
    <li class="row">
      <Bookmark class="quiet" />
      <a class="grow clipped strong" href={link("files", { at: name })} data-stop>
        <Text>{name}</Text>
      </a>
      <span class="details">
        <span class="revision" title="Revision">
          #{revision}
        </span>
        <Time time={time} />
      </span>
      <span class="details">
        <Action href={link("compare", { from: name })} Icon={FileDiff}>
          Changes since
        </Action>
        {write && (
          <Action href={link("restore", { to: name })} Icon={RotateCcw}>
            Restore
          </Action>
        )}
      </span>
    </li>
  );
}

function NewSnapshot({ last, onTaken }: { last: Api.Snapshot | undefined; onTaken(): void }): JSX.Element {
  const { revision, files, bytes } = useWorkspace();
  const [name, setName] = useState("");
  const [progress, setProgress] = useState<{ isRunning?: true; failure?: Failure; taken?: Api.Snapshot }>({});
  async function onSubmit(event: Event): Promise<void> {
    event.preventDefault();
    if (progress.isRunning) return;
    setProgress({ isRunning: true });
    try {
      setProgress({ taken: await post<Api.Snapshot>("snapshots", { name: name.trim() }) });
      setName("");
      onTaken();
    } catch (error) {
      setProgress({ failure: error as Failure });
    }
  }
  const { isRunning, failure, taken } = progress;
  return (
    <>
      <form class="card form" onSubmit={onSubmit}>
        <div class="actions">
          <label class="field grow">
            <Bookmark />
            <input
              aria-label="Name of the snapshot"
              placeholder="Name, such as before-upgrade"
              required
              value={name}
              onInput={({ currentTarget }) => setName(currentTarget.value)}
              autocomplete="off"
              autocapitalize="off"
            />
          </label>
          <button type="submit" class="button primary">
            {isRunning && <LoaderCircle class="spin" />}
            Take a snapshot
          </button>
        </div>
        <p class="quiet">
          It keeps the present state, now revision {revision} with {count(files, "file")} ({size(bytes)}). No file
          changes. {last && <a href={link("compare", { from: last.name })}>See what has changed since the last one</a>}
        </p>
      </form>
      {failure && <Failed failure={failure} title="No snapshot was confirmed" />}
      {taken && <Notice tone="good" title={<Text>{`Revision ${taken.revision} is kept as ${taken.name}`}</Text>} />}
    </>
  );
}
