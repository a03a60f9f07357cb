import { ChevronRight, Download, FileText, History, UnfoldVertical } from "lucide-preact";
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import type * as Api from "../../api-types.ts";
import { imageTypeOf } from "../../image-types.ts";
import { link, type Params } from "../address.ts";
import { urlOf } from "../api.ts";
import { Diff } from "../code/diff.tsx";
import { shortPath, size } from "../format.ts";
import { useLoaded } from "../loading.ts";
import { LineCounts } from "./commit-rows.tsx";
import { Picture } from "./picture.tsx";
import { Await } from "./states.tsx";
import { Text } from "./text.tsx";

/** Where a list of changes comes from, and how it is shown. */
export interface Source {
  call: string;
  params: Params;
  isSplit: boolean;
  conflicts?: string[] | undefined;
}

/** More lines than a compared file can have. */
const WHOLE_FILE = 10_000_000;
const NOUNS = { file: "a file", directory: "a folder", symlink: "a symlink" };

export function FileChange({ file, source }: { file: Api.FileChange; source: Source }): JSX.Element {
  const { path, kind, from, before, after } = file;
  const [isOpen, setOpen] = useState(!file.fold);
  const [isWhole, setWhole] = useState(false);
  const [wantsLong, setWantsLong] = useState(Boolean(file.fold));
  const needsLoad = isOpen && (isWhole || (wantsLong && file.omitted === "long"));
  const params = { ...source.params, file: path, context: isWhole ? WHOLE_FILE : undefined };
  const loaded = useLoaded<Api.Changes>(needsLoad ? source.call : undefined, params, file);
  const shown = loaded.data?.files[0] ?? file;
  const stored = (after ?? before)?.raw;
  return (
    <article class="card file" aria-label={shortPath(path)}>
      <header class={isOpen ? "open" : undefined}>
        <button type="button" class="file-name" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)} data-stop>
          <ChevronRight class="chevron" />
          <code>
            {from !== undefined && (
              <>
                <Text>{shortPath(from)}</Text> →{" "}
              </>
            )}
            <Text>{shortPath(path)}</Text>
          </code>
        </button>
        {source.conflicts?.includes(path) && <span class="badge warning">conflict</span>}
        {kind !== "modified" && <span class={`badge ${kind}`}>{kind}</span>}
        <LineCounts insertions={shown.insertions} deletions={shown.deletions} />
        <span class="tools">
          {kind === "modified" && shown.patch && (
            <button type="button" title="Whole file" aria-pressed={isWhole} onClick={() => setWhole(!isWhole)}>
              <UnfoldVertical />
            </button>
          )}
          {stored && stored.fork === undefined && (
            <a href={link("files", { path: stored.path, at: stored.at })} title={`View at revision ${stored.at}`}>
              <FileText />
            </a>
          )}
          <a href={link("", { path: shortPath(path) })} title="History of this file">
            <History />
          </a>
        </span>
      </header>
      {isOpen && <Facts file={file} />}
      {isOpen && needsLoad && (
        <Await loaded={loaded} what="the diff">
          {() => <Body file={shown} isSplit={source.isSplit} />}
        </Await>
      )}
      {isOpen && !needsLoad && <Body file={file} isSplit={source.isSplit} onLoad={() => setWantsLong(true)} />}
    </article>
  );
}

/** What has changed besides the bytes. */
function Facts({ file: { kind, before, after } }: { file: Api.FileChange }): JSX.Element {
  const octal = (mode: number): string => mode.toString(8).padStart(3, "0");
  const [either, both] = [(after ?? before) as Api.Version, before && after && { before, after }];
  const targets = [before?.target, after?.target].filter((target) => target !== undefined);
  return (
    <>
      {kind === "renamed" && <Note>Renamed, with the same contents.</Note>}
      {!both && either.type === "directory" && <Note>An empty folder.</Note>}
      {!both && either.type === "file" && either.size === 0 && <Note>An empty file.</Note>}
      {both && both.before.type !== both.after.type && (
        <Note>
          It was {NOUNS[both.before.type]}, and is {NOUNS[both.after.type]} now.
        </Note>
      )}
      {both && both.before.type === both.after.type && both.before.mode !== both.after.mode && (
        <Note>
          Its mode went from <code>{octal(both.before.mode)}</code> to <code>{octal(both.after.mode)}</code>.
        </Note>
      )}
      {targets.length > 0 && (
        <Note>
          A symlink to{" "}
          <code>
            <Text>{targets.at(-1) as string}</Text>
          </code>
          {targets.length > 1 && (
            <>
              , which led to{" "}
              <code>
                <Text>{targets[0] as string}</Text>
              </code>
            </>
          )}
        </Note>
      )}
    </>
  );
}

function Body({ file, isSplit, onLoad }: { file: Api.FileChange; isSplit: boolean; onLoad?(): void }): JSX.Element {
  const { path, kind, patch, omitted, before, after } = file;
  const sides = [
    { name: "Before", tone: "deleted", version: before },
    { name: "After", tone: "added", version: after },
  ].flatMap(({ version, ...side }) =>
    version?.raw ? [{ ...side, size: version.size, url: urlOf("raw", version.raw) }] : [],
  );
  const isImage = imageTypeOf(path) !== undefined && kind !== "renamed" && omitted !== "stale" && patch !== "";
  const summaries = {
    binary: "A binary file",
    huge: "Too large to compare here",
    stale: "Its object has changed or gone since it was imported. Import it again to read it",
  };
  return (
    <>
      {isImage && (
        <div class="pictures">
          {sides.map(({ name, ...side }) => (
            <Picture key={name} caption={name} path={path} {...side} />
          ))}
        </div>
      )}
      {patch && <Diff patch={patch} path={path} isSplit={isSplit && kind === "modified"} />}
      {omitted === "long" && (
        <Note>
          This diff is long, and is not shown at first.
          <button type="button" class="button" onClick={onLoad}>
            Load the diff
          </button>
        </Note>
      )}
      {omitted && omitted !== "long" && !isImage && (
        <Note>
          {summaries[omitted]}.
          {sides.map(({ name, url, size: bytes }) => (
            <a key={name} class="button" href={url} download>
              <Download />
              {sides.length > 1 ? name : "Download"} · {size(bytes)}
            </a>
          ))}
        </Note>
      )}
    </>
  );
}

export function Note({ children }: { children: ComponentChildren }): JSX.Element {
  return <p class="note">{children}</p>;
}
