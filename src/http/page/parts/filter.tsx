import type { LucideIcon } from "lucide-preact";
import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { change } from "../address.ts";

const TYPING_MS = 300;

interface Props {
  /** The parameter of the address that it sets. */
  name: string;
  value: string | undefined;
  label: string;
  Icon: LucideIcon;
}

export function Filter({ name, value = "", label, Icon }: Props): JSX.Element {
  const [typed, setTyped] = useState(value);
  const timer = useRef<number>(undefined);
  useEffect(() => setTyped((now) => (now.trim() === value ? now : value)), [value]);
  useEffect(() => () => clearTimeout(timer.current), []);
  function onInput({ currentTarget: { value: text } }: { currentTarget: HTMLInputElement }): void {
    setTyped(text);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => change({ [name]: text.trim() || undefined }), TYPING_MS);
  }
  return (
    <label class="field">
      <Icon />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        value={typed}
        onInput={onInput}
        autocomplete="off"
        autocapitalize="off"
        spellcheck={false}
      />
    </label>
  );
}
