import { SquareTerminal } from "lucide-preact";
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type * as Api from "../../api-types.ts";
import { type Address, link } from "../address.ts";
import { type Failure, get, pause, urlOf, whileHidden } from "../api.ts";
import { Log } from "../code/log.tsx";
import { useLoaded } from "../loading.ts";
import { OneLine } from "../parts/commit-rows.tsx";
import { Note } from "../parts/file-change.tsx";
import { Heading } from "../parts/heading.tsx";
import { Await, Empty, Failed, Loading } from "../parts/states.tsx";
import { Text, Time } from "../parts/text.tsx";

const POLL_MS = { list: 2000, log: 500, failed: 2000 };
/** In characters: what the page keeps of a log, and what it draws as one piece. */
const LOG = { kept: 512 * 1024, piece: 16 * 1024 };
const MOST_PIECES = 5000;
const UNKEPT = "A command whose text was not kept";

export function ProcessesView(): JSX.Element {
  const [round, setRound] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => document.hidden || setRound((last) => last + 1), POLL_MS.list);
    return () => clearInterval(timer);
  }, []);
  return (
    <>
      <Heading title="Processes" about="Those that run on this machine, and those that ended last." />
      <Await loaded={useLoaded<Api.Processes>("processes", {}, round)} what="the processes">
        {({ processes }) =>
          processes.length === 0 ? (
            <Empty title="No processes">
              A server or a job that the agent starts in the background appears here, with its log.
            </Empty>
          ) : (
            <section class="card" aria-label="Processes">
              <ul class="rows">
                {processes.map((process) => (
                  <Row key={process.id} process={process} />
                ))}
              </ul>
            </section>
          )
        }
      </Await>
    </>
  );
}

function Row({ process }: { process: Api.Process }): JSX.Element {
  return (
    <li>
      <a class="row" href={link("process", { id: process.id })} data-stop>
        <SquareTerminal class="quiet" />
        <span class="grow">
          {process.command ? <OneLine text={process.command} /> : <span class="quiet">{UNKEPT}</span>}
        </span>
        <span class="details">
          <Status process={process} />
          <Time time={process.startedAt} />
        </span>
      </a>
    </li>
  );
}

function Status({ process }: { process: Api.Process }): JSX.Element {
  const { service, state, exitCode, signal, timedOut, unsaved, failure } = process;
  const cause = timedOut ? "timed out" : signal;
  return (
    <>
      {service !== undefined && (
        <span class="badge renamed clipped" title="Service">
          <Text>{service}</Text>
        </span>
      )}
      {failure && <span class="badge bad">not saved: {failure}</span>}
      {unsaved && <span class="badge warning">not saved yet</span>}
      {state === "running" && <span class="badge live">running</span>}
      {state === "lost" && <span class="badge bad">lost</span>}
      {state === "exited" && (
        <span class={exitCode === 0 ? "badge" : "badge bad"}>
          exit {exitCode}
          {cause && ` (${cause})`}
        </span>
      )}
    </>
  );
}

interface Output {
  process?: Api.Process;
  pieces: (Api.Logs["chunks"][number] & { id: number })[];
  isCut?: boolean;
  failure?: Failure | undefined;
}

export function ProcessView({ params: { id = "" } }: Pick<Address, "params">): JSX.Element {
  const { process, pieces, isCut, failure } = useOutput(id);
  const view = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) view.current?.scrollTo(0, view.current.scrollHeight);
  }, [pieces]);
  function onScroll({ currentTarget: log }: { currentTarget: HTMLElement }): void {
    isAtEnd.current = log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  }
  return (
    <>
      <Heading
        title={`Process ${id}`}
        about={
          process && (
            <>
              Started <Time time={process.startedAt} />
            </>
          )
        }
      >
        {process && <Status process={process} />}
      </Heading>
      <div class="stack">
        {failure && <Failed failure={failure} title="Its log could not be read. This page keeps trying." />}
        {!process && !failure && <Loading what="the log" />}
        {process && (
          <section class="card" aria-label="Log">
            <header>
              <pre class="grow whole-command">
                <Text keep={"\n\t"}>{process.command || UNKEPT}</Text>
              </pre>
            </header>
            {isCut && <Note>Only the latest output is shown. The API's logs call has all that is kept.</Note>}
            {pieces.length === 0 && (
              <Note>
                {process.state === "running" ? "No output yet. It appears here as it comes." : "It printed nothing."}
              </Note>
            )}
            {pieces.length > 0 && (
              <pre class="log" role="log" ref={view} onScroll={onScroll}>
                {pieces.map(({ id: key, text, stream }) => (
                  <Log key={key} text={text} stream={stream} />
                ))}
              </pre>
            )}
          </section>
        )}
      </div>
    </>
  );
}

/** Follows a process's log until it has ended and its writes are settled. */
function useOutput(id: string): Output {
  const [output, setOutput] = useState<Output>({ pieces: [] });
  useEffect(() => {
    const left = new AbortController();
    async function follow(): Promise<void> {
      for (let cursor: string | undefined; !left.signal.aborted; await whileHidden()) {
        try {
          const logs = await get<Api.Logs>(urlOf("logs", { process: id, cursor, tail: true }), left.signal);
          cursor = logs.cursor;
          setOutput((last) => withLogs(last, logs));
          if (logs.process.state !== "running" && !logs.process.unsaved) return;
          await pause(POLL_MS.log);
        } catch (failure) {
          setOutput((last) => ({ ...last, failure: failure as Failure }));
          await pause(POLL_MS.failed);
        }
      }
    }
    void follow();
    return () => left.abort();
  }, [id]);
  return output;
}

/** A piece ends with a line, so that no escape sequence is cut. */
function withLogs(last: Output, { process, chunks, more }: Api.Logs): Output {
  if (chunks.length === 0) return { ...last, process, failure: undefined };
  const pieces = more ? [] : [...last.pieces];
  for (const { stream, text } of chunks) {
    const open = pieces.at(-1);
    const isFull = open && open.text.length > LOG.piece * (open.text.endsWith("\n") ? 1 : 8);
    if (open?.stream === stream && !isFull) pieces[pieces.length - 1] = { ...open, text: open.text + text };
    else pieces.push({ stream, text, id: (open?.id ?? 0) + 1 });
  }
  let length = 0;
  const first = pieces.findLastIndex(({ text }, index) => {
    length += text.length;
    return length > LOG.kept || pieces.length - index >= MOST_PIECES;
  });
  return { process, pieces: pieces.slice(Math.max(first, 0)), isCut: last.isCut || more || first > 0 };
}
