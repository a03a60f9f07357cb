import { ChevronRight, Columns2, Rows3 } from "lucide-preact";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type * as Api from "../../api-types.ts";
import { change, type Params, useAddress } from "../address.ts";
import { count } from "../format.ts";
import { useLoaded } from "../loading.ts";
import { LineCounts } from "./commit-rows.tsx";
import { FileChange, type Source } from "./file-change.tsx";
import { Pages } from "./more.tsx";
import { Await } from "./states.tsx";

/** The last that was chosen, for views whose address names none. */
let usualLayout = "unified";

interface Props {
  call: string;
  params: Params;
  changes: Api.Changes;
  /** What follows "3 files". */
  verb?: string;
  conflicts?: string[];
}

export function ChangeList({ call, params, changes, verb = "changed", conflicts }: Props): JSX.Element {
  const { layout = usualLayout } = useAddress().params;
  const source: Source = { call, params, isSplit: layout === "split", conflicts };
  const { files, total, folded, next } = changes;
  const isCounted =
    next === undefined &&
    files.every(({ omitted, insertions }) => !omitted || omitted === "binary" || insertions !== undefined);
  const sum = (name: "insertions" | "deletions"): number => files.reduce((all, file) => all + (file[name] ?? 0), 0);
  return (
    <section class="stack" aria-label="Changes">
      {total > 0 && (
        <div class="toolbar">
          <h2>
            {count(total, "file")} {verb}{" "}
            {isCounted && <LineCounts insertions={sum("insertions")} deletions={sum("deletions")} />}
          </h2>
          <Layouts layout={layout} />
        </div>
      )}
      <Files source={source} page={changes} />
      {folded > 0 && <Folded source={source} amount={folded} />}
    </section>
  );
}

function Layouts({ layout }: { layout: string }): JSX.Element {
  const choices = [
    ["unified", "Unified", Rows3],
    ["split", "Side by side", Columns2],
  ] as const;
  function choose(chosen: string): void {
    usualLayout = chosen;
    change({ layout: chosen });
  }
  return (
    <fieldset class="segments" aria-label="Layout">
      {choices.map(([value, name, Icon]) => (
        <button key={value} type="button" class="button" aria-pressed={value === layout} onClick={() => choose(value)}>
          <Icon />
          {name}
        </button>
      ))}
    </fieldset>
  );
}

function Files({ source, page }: { source: Source; page: Api.Changes }): JSX.Element {
  return (
    <Pages call={source.call} params={source.params} page={page} what="files">
      {({ files }) => files.map((file) => <FileChange key={file.path} file={file} source={source} />)}
    </Pages>
  );
}

function Folded({ source, amount }: { source: Source; amount: number }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const params = { ...source.params, folded: true };
  const loaded = useLoaded<Api.Changes>(isOpen ? source.call : undefined, params, amount);
  return (
    <details class="folded" onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary data-stop>
        <ChevronRight class="chevron" />
        {count(amount, "file")} that git ignores, or in .git
      </summary>
      {isOpen && (
        <div class="stack">
          <Await loaded={loaded} what="files">
            {(page) => <Files source={{ ...source, params }} page={page} />}
          </Await>
        </div>
      )}
    </details>
  );
}
