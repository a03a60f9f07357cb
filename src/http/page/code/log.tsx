import Anser from "anser";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { visible } from "../parts/text.tsx";

/** Links and titles. Their text stays. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's sequences are made of them
const COMMANDS = /\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B|\x1b[=>c78]/g;

/** Output that changes its colour more often is shown plain. */
const MOST_PIECES = 1000;

/** What a terminal would leave of a line that was drawn several times, as a progress bar is. */
function lastDrawn(line: string): string {
  return line.split("\r").findLast((part) => part !== "") ?? "";
}

/** Output with a terminal's colours, and none of its other commands. */
export function Log({ text, stream }: { text: string; stream: string }): JSX.Element {
  return useMemo(() => {
    const drawn = text.replace(COMMANDS, "").split("\n").map(lastDrawn).join("\n");
    const pieces = Anser.ansiToJson(drawn, { use_classes: true, remove_empty: true });
    if (pieces.length > MOST_PIECES)
      return <span class={stream}>{visible(pieces.map(({ content }) => content).join(""), "\n\t")}</span>;
    return (
      <span class={stream}>
        {pieces.map(({ content, fg, decorations }, index) => (
          <span key={index} class={[fg?.replace("-bright", ""), ...decorations.map((one) => `ansi-${one}`)].join(" ")}>
            {visible(content, "\n\t")}
          </span>
        ))}
      </span>
    );
  }, [text, stream]);
}
