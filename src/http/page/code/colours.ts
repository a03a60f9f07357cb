import { useEffect, useMemo, useState } from "preact/hooks";
import type { Job, Token } from "./tokens.ts";

// The grammars are regular expressions. Some texts keep them busy for the square of their length, and some overflow the
// stack. So they run in a worker, which is ended if it takes too long; that text then stays plain.

/** colouring-worker.ts as one file, which scripts/build-page.js puts here. */
declare const COLOURING_WORKER: string;
declare const trustedTypes: { createPolicy(name: string, rules: Rules): Rules } | undefined;
interface Rules {
  createScriptURL(url: string): string;
}

type Colours = Token[][][];

const JOB_MS = 3000;
/** A longer line is data, or minified. */
const LINE_LENGTH = 1000;

const blob = URL.createObjectURL(new Blob([COLOURING_WORKER], { type: "text/javascript" }));
const rules: Rules = { createScriptURL: () => blob };
const workerUrl = (
  typeof trustedTypes === "object" ? trustedTypes.createPolicy("colours", rules) : rules
).createScriptURL("");

let worker: Worker | undefined;
let queue: Promise<unknown> = Promise.resolve();

function run(job: Job): Promise<Colours | undefined> {
  worker ??= new Worker(workerUrl);
  const running = worker;
  return new Promise((resolve) => {
    let timer: number | undefined;
    function giveUp(event?: Event): void {
      event?.preventDefault();
      clearTimeout(timer);
      running.terminate();
      worker = undefined;
      resolve(undefined);
    }
    running.onerror = giveUp;
    running.onmessage = ({ data }) => {
      clearTimeout(timer);
      if (data === "started") timer = setTimeout(giveUp, JOB_MS);
      else resolve(data);
    };
    running.postMessage(job);
  });
}

/** The tokens of each line of each text, which are plain until the colours have come. `texts` must keep its identity. */
export function useColours(texts: string[][], path: string): Colours {
  const [found, setFound] = useState<{ texts: string[][]; colours: Colours }>();
  useEffect(() => {
    let isWanted = true;
    const job = {
      path,
      texts: texts.map((lines) => lines.map((line) => (line.length > LINE_LENGTH ? "" : line)).join("\n")),
    };
    queue = queue.then(async () => {
      const colours = isWanted && (await run(job));
      if (colours && isWanted) setFound({ texts, colours });
    });
    return () => {
      isWanted = false;
    };
  }, [texts, path]);
  const colours = found?.texts === texts ? found.colours : undefined;
  return useMemo(
    () => texts.map((lines, at) => lines.map((line, index) => checked(line, colours?.[at]?.[index]))),
    [texts, colours],
  );
}

/** No slip of a grammar may change what is shown. */
function checked(line: string, tokens: Token[] | undefined): Token[] {
  return tokens?.map(({ text }) => text).join("") === line ? tokens : [{ text: line, kind: "" }];
}
