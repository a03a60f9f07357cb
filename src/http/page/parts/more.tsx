import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import type { Params } from "../address.ts";
import { useLoaded } from "../loading.ts";
import { Await } from "./states.tsx";

interface Props<T> {
  call: string;
  params: Params;
  /** The page that has been loaded. */
  page: T;
  what: string;
  children(page: T): ComponentChildren;
}

/** A page of a list, and a button that adds the next. */
export function Pages<T extends { next?: number | undefined }>(props: Props<T>): JSX.Element {
  const { call, params, page, what, children } = props;
  const [wantsMore, setWantsMore] = useState(false);
  const isShown = wantsMore && page.next !== undefined;
  const more = useLoaded<T>(isShown ? call : undefined, { ...params, offset: page.next }, page);
  return (
    <>
      {children(page)}
      {isShown && (
        <Await loaded={more} what={what}>
          {(next) => <Pages {...props} page={next} />}
        </Await>
      )}
      {page.next !== undefined && !wantsMore && <More onClick={() => setWantsMore(true)}>Show more {what}</More>}
    </>
  );
}

export function More({ onClick, children }: { onClick(): void; children: ComponentChildren }): JSX.Element {
  return (
    <div class="more">
      <button type="button" class="button" onClick={onClick}>
        {children}
      </button>
    </div>
  );
}

const ROWS_AT_ONCE = 100;

/** The rows of a list that has come whole. */
export function Some<T>({
  items,
  what,
  children,
}: {
  items: T[];
  what: string;
  children(item: T): JSX.Element;
}): JSX.Element {
  const [shown, setShown] = useState(ROWS_AT_ONCE);
  return (
    <>
      <ul class="rows">{items.slice(0, shown).map(children)}</ul>
      {shown < items.length && <More onClick={() => setShown(shown + ROWS_AT_ONCE)}>Show more {what}</More>}
    </>
  );
}
