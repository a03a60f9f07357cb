import type { LucideIcon } from "lucide-preact";
import type { ComponentChildren, JSX } from "preact";
import { useEffect } from "preact/hooks";
import { Text } from "./text.tsx";

const TITLE_LENGTH = 100;

interface Props {
  /** Also of the browser's tab. */
  title: string;
  /** Shown in its place. */
  heading?: ComponentChildren;
  about?: ComponentChildren;
  /** Buttons. */
  children?: ComponentChildren;
}

export function Heading({ title, heading, about, children }: Props): JSX.Element {
  useEffect(() => {
    document.title = `${title.slice(0, TITLE_LENGTH).replace(/\p{C}/gu, " ")} · Workspace`;
  }, [title]);
  return (
    <div class="heading">
      <div>
        <h1>{heading ?? <Text>{title}</Text>}</h1>
        {about && <p class="quiet">{about}</p>}
      </div>
      {children && <div class="actions">{children}</div>}
    </div>
  );
}

interface ActionProps {
  href: string;
  Icon: LucideIcon;
  children: string;
}

export function Action({ href, Icon, children }: ActionProps): JSX.Element {
  return (
    <a class="button" href={href}>
      <Icon />
      {children}
    </a>
  );
}
