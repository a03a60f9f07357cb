import { Bookmark, Folder, GitCommitHorizontal, GitFork, type LucideIcon, SquareTerminal } from "lucide-preact";
import type { ComponentType, JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type * as Api from "../api-types.ts";
import { type Address, link, queryOf, useAddress } from "./address.ts";
import { count, size } from "./format.ts";
import { Heading } from "./parts/heading.tsx";
import { Empty, Failed, Loading } from "./parts/states.tsx";
import { Text } from "./parts/text.tsx";
import { CommitView, CompareView, TurnView } from "./views/changes.tsx";
import { FilesView } from "./views/files.tsx";
import { ForksView } from "./views/forks.tsx";
import { ProcessesView, ProcessView } from "./views/processes.tsx";
import { MergeView, RestoreView, RevertView } from "./views/rewrites.tsx";
import { SnapshotsView } from "./views/snapshots.tsx";
import { TimelineView } from "./views/timeline.tsx";
import { WorkspacesView } from "./views/workspaces.tsx";
import { useFollowed, WorkspaceContext } from "./workspace.ts";

/** Each view, and the tab that it lies under. */
const VIEWS = new Map<string, [ComponentType<Pick<Address, "params">>, string]>([
  ["", [TimelineView, ""]],
  ["commit", [CommitView, ""]],
  ["turn", [TurnView, ""]],
  ["compare", [CompareView, ""]],
  ["revert", [RevertView, ""]],
  ["restore", [RestoreView, ""]],
  ["files", [FilesView, "files"]],
  ["snapshots", [SnapshotsView, "snapshots"]],
  ["forks", [ForksView, "forks"]],
  ["merge", [MergeView, "forks"]],
  ["processes", [ProcessesView, "processes"]],
  ["process", [ProcessView, "processes"]],
]);

const TABS: [view: string, name: string, Icon: LucideIcon, needs?: "forks" | "shell"][] = [
  ["", "Timeline", GitCommitHorizontal],
  ["files", "Files", Folder],
  ["snapshots", "Snapshots", Bookmark],
  ["forks", "Forks", GitFork, "forks"],
  ["processes", "Processes", SquareTerminal, "shell"],
];

/** These change how a view looks or what it filters, and keep its state, the focus and the scroll position. */
const ADJUSTMENTS = ["layout", "line", "onConflict", "text"];

export function App(): JSX.Element {
  const { summary, failure } = useFollowed();
  const { view, params } = useAddress();
  const workspace = summary && "revision" in summary ? summary : undefined;
  const [View = NotFound, tab] = VIEWS.get(view) ?? [];
  const adjustments = view === "" ? [...ADJUSTMENTS, "path"] : ADJUSTMENTS;
  const page = link(view, { ...params, ...Object.fromEntries(adjustments.map((name) => [name, undefined])) });

  const main = useRef<HTMLElement>(null);
  const firstPage = useRef<string | undefined>(page);
  useEffect(() => {
    if (page === firstPage.current) return;
    firstPage.current = undefined;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page]);

  return (
    <WorkspaceContext.Provider value={workspace}>
      <button type="button" class="button skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <header class="top">
        <div class="title-bar">
          <Name summary={summary} />
          {workspace && <Facts workspace={workspace} isLive={!failure} />}
        </div>
        {workspace && <Tabs workspace={workspace} current={tab} />}
      </header>
      <main ref={main} tabIndex={-1}>
        {failure && <Failed failure={failure} title="Not connected. This page keeps trying." />}
        {workspace && <View key={page} params={params} />}
        {summary && !workspace && <WorkspacesView params={params} />}
        {!summary && !failure && <Loading what="the workspace" />}
      </main>
    </WorkspaceContext.Provider>
  );
}

function Name({ summary }: { summary: Api.Summary | Api.Place | undefined }): JSX.Element {
  const { place, name = place ?? "Workspace" } = (summary ?? {}) as Partial<Api.Summary>;
  const isChosen = place !== undefined && summary !== undefined && "revision" in summary;
  return (
    <div class="name">
      <GitCommitHorizontal class="logo" />
      {isChosen && (
        <>
          <a href={queryOf({ workspace: undefined }, location.search) || "?"} title="All workspaces">
            <Text>{place}</Text>
          </a>
          <span class="quiet">/</span>
        </>
      )}
      <strong>
        <Text>{isChosen ? name.slice(place.length + 1) || "." : name}</Text>
      </strong>
    </div>
  );
}

function Facts({ workspace, isLive }: { workspace: Api.Summary; isLive: boolean }): JSX.Element {
  return (
    <div class="facts">
      <span>
        {count(workspace.files, "file")} · {size(workspace.bytes)}
      </span>
      {!workspace.write && <span class="badge">Read-only</span>}
      <span class={isLive ? "badge live" : "badge bad"}>
        {isLive ? "Live" : "Offline"} at revision {workspace.revision}
      </span>
    </div>
  );
}

function Tabs({ workspace, current }: { workspace: Api.Summary; current: string | undefined }): JSX.Element {
  return (
    <nav class="tabs" aria-label="Views">
      {TABS.filter(([, , , needs]) => !needs || workspace[needs]).map(([view, name, Icon]) => (
        <a key={view} href={link(view)} aria-current={view === current ? "page" : undefined}>
          <Icon />
          {name}
        </a>
      ))}
    </nav>
  );
}

function NotFound(): JSX.Element {
  return (
    <>
      <Heading title="Not found" />
      <Empty title="There is no view at this address">
        Check the address, or go to <a href={link("")}>the timeline</a>.
      </Empty>
    </>
  );
}
