import { KILLED, type Outcome, runInRealBash } from "../gnu/real-bash.ts";
import { FILES } from "./files.ts";
import { type Derivation, generate, shrink, textOf, traitsOf } from "./scripts.ts";
import { type OurShell, openOurShell, runInPlainJustBash } from "./shells.ts";

/** `loud` differs and says so on stderr. `flaky` is a script to which real bash gives more than one answer, or none. */
export type Verdict = "match" | "loud" | "silent" | "flaky";

/** A small script that differs, and the seeds that seem to differ for the same reason. */
export interface Finding {
  verdict: Verdict;
  script: string;
  differences: string[];
  stderr: string;
  plainIsRight: boolean;
  seeds: number[];
}

export interface Sweep {
  from: number;
  seeds: number;
  only?: string;
  /** How many differences to shrink. Those after them are only counted. */
  maxShrunk: number;
  onFinding?(finding: Finding): void;
}

export interface Report {
  totals: Record<Verdict | "onlyPlainIsRight", number>;
  findings: Finding[];
}

const BATCH = 100;
const REAL_SECONDS = 5;
/** The stages of a real pipeline race, and one of them mostly wins. */
const RERUNS = 30;

const runReal = (scripts: string[]): Promise<Outcome[]> => runInRealBash(scripts, FILES, REAL_SECONDS);

/** Both texts, from a little before the place where they part. */
function contrast(what: string, real = "(none)", ours = "(none)"): string[] {
  if (real === ours) return [];
  let at = 0;
  while (real[at] === ours[at]) at++;
  const start = Math.max(0, at - 60);
  const brief = (text: string): string => (start > 0 ? "…" : "") + JSON.stringify(text.slice(start, start + 200));
  return [`${what}: real ${brief(real)}\n${" ".repeat(what.length)}  ours ${brief(ours)}`];
}

function differences(real: Outcome, ours: Outcome): string[] {
  const paths = new Set([...Object.keys(real.tree), ...Object.keys(ours.tree)]);
  return [
    // `exec` gives text, so bytes that are no UTF-8 count only in files.
    ...contrast("stdout", real.stdout.toString(), ours.stdout.toString()),
    ...(real.exitCode === ours.exitCode ? [] : [`exit code: real ${real.exitCode}, ours ${ours.exitCode}`]),
    ...[...paths].flatMap((path) => contrast(path, real.tree[path], ours.tree[path])),
  ];
}

const agree = (real: Outcome, other?: Outcome): boolean => other !== undefined && differences(real, other).length === 0;

function verdictOf(real: Outcome, ours: Outcome): Verdict {
  if (real.exitCode === KILLED) return "flaky";
  if (agree(real, ours)) return "match";
  // That a program is missing excuses nothing if real bash misses it too.
  const notices = ours.stderr.replace(/^bash: (.*) is not in this simulated shell.*/gm, (line, name) =>
    real.stderr.includes(`: ${name}: `) ? "" : line,
  );
  return /not supported|simulated shell/.test(notices) ? "loud" : "silent";
}

async function isSteady(script: string, real: Outcome): Promise<boolean> {
  return (await runReal(Array(RERUNS).fill(script))).every((again) => agree(real, again));
}

async function shrunk(shell: OurShell, script: Derivation, verdict: Verdict): Promise<[Finding, Set<number>]> {
  async function runBoth(text: string): Promise<[Outcome, Outcome]> {
    const [[real], ours] = await Promise.all([runReal([text]), shell.run(text)]);
    return [real, ours];
  }
  const small = await shrink(script, async (text) => verdictOf(...(await runBoth(text))) === verdict);
  const text = textOf(small);
  const [real, ours] = await runBoth(text);
  const plainIsRight = agree(real, await runInPlainJustBash(text));
  const found = { verdict, script: text, differences: differences(real, ours), stderr: ours.stderr };
  return [{ ...found, plainIsRight, seeds: [] }, traitsOf(small)];
}

/** Runs the script of each seed in real bash and in our shell. */
export async function sweep({ from, seeds, only, maxShrunk, onFinding }: Sweep): Promise<Report> {
  const totals = { match: 0, loud: 0, silent: 0, flaky: 0, onlyPlainIsRight: 0 };
  const known: [Finding, Set<number>][] = [];
  const shell = await openOurShell();

  async function findingFor(script: Derivation, verdict: Verdict): Promise<Finding | undefined> {
    const traits = traitsOf(script);
    const alike = known.filter(([finding]) => finding.verdict === verdict);
    const contained = alike.find(([, needed]) => needed.size > 0 && needed.isSubsetOf(traits));
    if (contained || known.length >= maxShrunk) return contained?.[0];
    const [finding, needed] = await shrunk(shell, script, verdict);
    const same = alike.find(([{ script }]) => script === finding.script);
    if (same) return same[0];
    known.push([finding, needed]);
    onFinding?.(finding);
    return finding;
  }

  async function runOurs(texts: string[]): Promise<Outcome[]> {
    const outcomes: Outcome[] = [];
    for (const text of texts) outcomes.push(await shell.run(text));
    return outcomes;
  }

  try {
    for (let start = from; start < from + seeds; start += BATCH) {
      const scripts = Array.from({ length: Math.min(BATCH, from + seeds - start) }, (_, at) =>
        generate(start + at, only),
      );
      const texts = scripts.map(textOf);
      const [reals, ours] = await Promise.all([runReal(texts), runOurs(texts)]);
      for (const [at, real] of reals.entries()) {
        let verdict = verdictOf(real, ours[at]);
        if (verdict !== "match" && verdict !== "flaky" && !(await isSteady(texts[at], real))) verdict = "flaky";
        totals[verdict]++;
        if (verdict === "match" || verdict === "flaky") continue;
        if (agree(real, await runInPlainJustBash(texts[at]))) totals.onlyPlainIsRight++;
        (await findingFor(scripts[at], verdict))?.seeds.push(start + at);
      }
    }
  } finally {
    await shell.close();
  }
  return { totals, findings: known.map(([finding]) => finding) };
}

export function describeFinding({ verdict, script, differences, stderr, plainIsRight }: Finding): string {
  const notes = [...differences.slice(0, 3), ...(stderr ? [`our stderr: ${stderr.slice(0, 200).trim()}`] : [])];
  const title = `--- ${verdict}${plainIsRight ? ", and plain just-bash is right" : ""}`;
  return `${title}\n${script}\n${notes.join("\n").replace(/^/gm, "    ")}`;
}
