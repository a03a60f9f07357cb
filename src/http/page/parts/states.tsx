import { CircleAlert, CircleCheck, Inbox, Info, LoaderCircle, TriangleAlert } from "lucide-preact";
import type { ComponentChildren, JSX } from "preact";
import type { Failure } from "../api.ts";
import { sentence } from "../format.ts";
import type { Loaded } from "../loading.ts";
import { Text } from "./text.tsx";

const ICONS = { info: Info, good: CircleCheck, warning: TriangleAlert, bad: CircleAlert };

interface NoticeProps {
  tone: keyof typeof ICONS;
  title: ComponentChildren;
  children?: ComponentChildren;
}

export function Notice({ tone, title, children }: NoticeProps): JSX.Element {
  const Icon = ICONS[tone];
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Icon />
      <div>
        <strong>{title}</strong>
        {children}
      </div>
    </div>
  );
}

interface FailedProps {
  failure: Failure;
  title?: string;
  retry?: () => void;
}

export function Failed({ failure, title = "This could not be loaded", retry }: FailedProps): JSX.Element {
  const isFinal = ["ENOENT", "ENOTDIR", "EINVAL"].includes(failure.code);
  return (
    <Notice tone="bad" title={title}>
      <p>
        <Text>{sentence(failure.message)}</Text>
        {retry && isFinal && " Go back, or check the address."}
      </p>
      {retry && (
        <button type="button" class="button" onClick={retry}>
          Try again
        </button>
      )}
    </Notice>
  );
}

export function Loading({ what }: { what: string }): JSX.Element {
  return (
    <p class="loading" role="status">
      <LoaderCircle class="spin" /> Loading {what}…
    </p>
  );
}

export function Empty({ title, children }: { title: string; children: ComponentChildren }): JSX.Element {
  return (
    <div class="empty">
      <Inbox />
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

interface AwaitProps<T> {
  loaded: Loaded<T>;
  what: string;
  children(data: T): ComponentChildren;
}

export function Await<T>({ loaded: { data, failure, retry }, what, children }: AwaitProps<T>): ComponentChildren {
  if (failure) return <Failed failure={failure} retry={retry} />;
  return data === undefined ? <Loading what={what} /> : children(data);
}
