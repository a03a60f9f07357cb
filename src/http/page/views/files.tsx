import { CornerLeftUp, Download, File, FileDiff, FileSymlink, Folder, History, RotateCcw } from "lucide-preact";
import { Fragment, type JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type * as Api from "../../api-types.ts";
import { imageTypeOf } from "../../image-types.ts";
import { type Address, link } from "../address.ts";
import { urlOf } from "../api.ts";
import { Source } from "../code/source.tsx";
import { count, ROOT, revisionName, shortPath, size } from "../format.ts";
import { useLoaded } from "../loading.ts";
import { Note } from "../parts/file-change.tsx";
import { Action, Heading } from "../parts/heading.tsx";
import { Pages } from "../parts/more.tsx";
import { Picture } from "../parts/picture.tsx";
import { Await, Empty } from "../parts/states.tsx";
import { Text, Time } from "../parts/text.tsx";
import { useWorkspace } from "../workspace.ts";

const ICONS = { file: File, directory: Folder, symlink: FileSymlink };

const parentOf = (path: string): string => path.slice(0, path.lastIndexOf("/")) || "/";

export function FilesView({ params: { path: given, at, line } }: Pick<Address, "params">): JSX.Element {
  const { write, revision } = useWorkspace();
  const loaded = useLoaded<Api.Found>("files", { path: given, at }, at ?? revision);
  const path = loaded.data?.path ?? (given?.startsWith("/") ? given : `${ROOT}/${given ?? ""}`);
  const scope = path === "/" ? undefined : path;
  const isAbsent = loaded.failure?.code === "ENOENT";
  return (
    <>
      <Heading
        title={shortPath(path) || "Files"}
        heading={<Crumbs path={path} at={at} />}
        about={
          at === undefined ? (
            "As it is now."
          ) : (
            <>
              As it was at <Text>{revisionName(at)}</Text>. <a href={link("files", { path })}>See the present</a>
            </>
          )
        }
      >
        <RevisionField path={path} at={at} />
        <Action href={link("", { path: scope && shortPath(scope) })} Icon={History}>
          History
        </Action>
        {at !== undefined && loaded.data && (
          <Action href={link("compare", { from: at, path: scope })} Icon={FileDiff}>
            Changes since
          </Action>
        )}
        {at !== undefined && loaded.data && write && (
          <Action href={link("restore", { to: at, path: scope })} Icon={RotateCcw}>
            Restore
          </Action>
        )}
      </Heading>
      {isAbsent ? (
        <Empty title={at === undefined ? "Nothing is here" : "Nothing was here then"}>
          Look at <a href={link("", { path: shortPath(path) })}>this path's history</a>, or go to{" "}
          <a href={link("files", { path: parentOf(path), at })}>the folder above</a>.
        </Empty>
      ) : (
        <Await loaded={loaded} what="the files">
          {(found) => {
            if (found.type === "directory") return <Entries folder={found} at={at} />;
            return found.type === "file" ? (
              <Contents file={found} line={Number(line) || undefined} />
            ) : (
              <Symlink found={found} at={at} />
            );
          }}
        </Await>
      )}
    </>
  );
}

function Crumbs({ path, at }: { path: string; at: string | undefined }): JSX.Element {
  const names = path.split("/").filter(Boolean);
  return (
    <span class="crumbs">
      <a href={link("files", { path: "/", at })} aria-label="The root folder">
        /
      </a>
      {names.map((name, index) => (
        <Fragment key={index}>
          {index > 0 && <span class="quiet">/</span>}
          {index < names.length - 1 ? (
            <a href={link("files", { path: `/${names.slice(0, index + 1).join("/")}`, at })}>
              <Text>{name}</Text>
            </a>
          ) : (
            <Text>{name}</Text>
          )}
        </Fragment>
      ))}
    </span>
  );
}

function RevisionField({ path, at = "" }: { path: string; at: string | undefined }): JSX.Element {
  const [typed, setTyped] = useState(at);
  function onSubmit(event: Event): void {
    event.preventDefault();
    location.hash = link("files", { path, at: typed.trim().replace(/^#(?=\d+$)/, "") || undefined });
  }
  return (
    <form onSubmit={onSubmit}>
      <label class="field short">
        <span class="quiet">At</span>
        <input
          aria-label="Revision or snapshot"
          placeholder="revision or snapshot"
          value={typed}
          onInput={({ currentTarget }) => setTyped(currentTarget.value)}
          enterkeyhint="go"
          autocomplete="off"
          autocapitalize="off"
        />
      </label>
    </form>
  );
}

function Entries({ folder, at }: { folder: Api.Found; at: string | undefined }): JSX.Element {
  const { path, revision } = folder;
  if (folder.total === 0) {
    return (
      <Empty title="This folder is empty">
        <a href={link("", { path: shortPath(path) })}>Its history</a> shows what it has held.
      </Empty>
    );
  }
  return (
    <section class="card" aria-label="Entries">
      <header>
        <h2>{count(folder.total ?? 0, "entry", "entries")}</h2>
      </header>
      {path !== "/" && path !== ROOT && (
        <a
          class="row divided"
          href={link("files", { path: parentOf(path), at })}
          aria-label="The folder above"
          data-stop
        >
          <CornerLeftUp class="quiet" /> ..
        </a>
      )}
      <Pages call="files" params={{ path, at: revision }} page={folder} what="entries">
        {({ entries = [] }) => (
          <ul class="rows">
            {entries.map((entry) => (
              <Entry
                key={entry.name}
                entry={entry}
                href={link("files", { path: `${path.replace(/\/$/, "")}/${entry.name}`, at })}
              />
            ))}
          </ul>
        )}
      </Pages>
    </section>
  );
}

function Entry({ entry, href }: { entry: Api.Entry; href: string }): JSX.Element {
  const Icon = ICONS[entry.type];
  return (
    <li>
      <a class="row entry" href={href} data-stop>
        <Icon class={entry.type === "directory" ? "folder" : "quiet"} />
        <span class="grow clipped">
          <Text>{entry.name}</Text>
          {entry.target !== undefined && (
            <span class="quiet">
              {" → "}
              <Text>{entry.target}</Text>
            </span>
          )}
        </span>
        <span class="details">
          {entry.type === "file" && <span>{size(entry.size)}</span>}
          <Time time={entry.mtime} />
        </span>
      </a>
    </li>
  );
}

function Contents({ file, line }: { file: Api.Found; line: number | undefined }): JSX.Element {
  const { path, revision, text, truncated } = file;
  const lines = useMemo(
    () =>
      text
        ?.replace(/^\ufeff/, "")
        .replace(/\r?\n$/, "")
        .split(/\r?\n/),
    [text],
  );
  const url = urlOf("raw", { path, at: revision });
  const isImage = imageTypeOf(path) !== undefined && file.size > 0;
  const facts = [
    file.size > 0 && lines && !truncated && count(lines.length, "line"),
    size(file.size),
    file.mode & 0o100 && "executable",
  ];
  return (
    <section class="card" aria-label="Contents">
      <header>
        <span class="grow quiet">
          {facts.filter(Boolean).join(" · ")} · <Time time={file.mtime} />
        </span>
        <a class="button" href={url} download>
          <Download />
          Download
        </a>
      </header>
      {isImage && (
        <div class="pictures">
          <Picture url={url} path={path} size={file.size} />
        </div>
      )}
      {truncated && <Note>This file is large, so only its start is shown. Download it to see all.</Note>}
      {file.size === 0 && <Note>This file is empty.</Note>}
      {lines && file.size > 0 && <Source lines={lines} path={path} marked={line} />}
      {!lines && !isImage && <Note>A binary file. Download it to open it.</Note>}
    </section>
  );
}

function Symlink({ found: { path, target = "" }, at }: { found: Api.Found; at: string | undefined }): JSX.Element {
  return (
    <section class="card">
      <Note>
        A symlink to
        <a href={link("files", { path: target.startsWith("/") ? target : `${parentOf(path)}/${target}`, at })}>
          <code>
            <Text>{target}</Text>
          </code>
        </a>
      </Note>
    </section>
  );
}
