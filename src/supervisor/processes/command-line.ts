import type { Rlimits } from "../protocol/jobs.ts";
import { TAG_VARIABLE } from "./process-table.ts";

/** Linux passes no single argument or variable of 128 KiB. */
const WORD_BYTES = 127 * 1024;
/** At four bytes for each, these fit in a word. */
const PIECE = /.{1,30000}/gsu;
/** These look for words among the arguments of all processes. */
const SEARCHES = /\b(?:pkill|pgrep|pidof|ps)\b/;
/** Guests are killed for memory before the supervisor is. */
const OOM_SCORE = 1000;

/**
 * Runs a text. Machine rule 10: one that may search for a word of its own goes by variables, as a long one must. Any
 * other is an argument, for which bash has its usual messages and runs a last program in its own place.
 */
export function shellCommand(shell: string, text: string): { words: string[]; env: Record<string, string> } {
  if (Buffer.byteLength(text) <= WORD_BYTES && !SEARCHES.test(text)) {
    return { words: [shell, "-c", "--", text, "bash"], env: {} };
  }
  const pieces = text.match(PIECE) ?? [];
  const names = pieces.map((_, n) => `S3CFS_${n}`);
  const env = Object.fromEntries(
    pieces.map((piece, n) => [names[n], n ? piece : `unset ${names.join(" ")}; ${piece}`]),
  );
  return { words: [shell, "-c", `eval "${names.map((name) => `$${name}`).join("")}"`, "bash"], env };
}

/**
 * `words`, behind a shell that first sets what a runtime cannot set for a child. It joins as many cgroups as it is
 * given descriptors from 3 on. dash has letters of its own for `ulimit`, and a POSIX shell counts blocks of 512 bytes.
 */
export function prepared(words: string[], tag: string, rlimits: Rlimits, cgroups: number): string[] {
  const { fileBytes, processes, dataBytes } = rlimits;
  const descriptors = Array.from({ length: cgroups }, (_, n) => n + 3);
  const quiet = [
    process.platform === "linux" && `ulimit -S -w ${tag} || ulimit -S -x ${tag}`,
    process.platform === "linux" && `echo ${OOM_SCORE} >/proc/self/oom_score_adj`,
    fileBytes !== undefined && `ulimit -f ${Math.ceil(fileBytes / 512)}`,
    processes !== undefined && `ulimit -u ${Math.floor(processes)} || ulimit -p ${Math.floor(processes)}`,
    dataBytes !== undefined && `ulimit -d ${Math.ceil(dataBytes / 1024)}`,
    "umask 022",
  ];
  const steps = [
    ...descriptors.map((fd) => `echo 0 >&${fd} || { echo "sandbox: cannot join its cgroup" >&2; exit 126; }`),
    `{ ${quiet.filter(Boolean).join("; ")}; } 2>/dev/null`,
    `export ${TAG_VARIABLE}=${tag}`,
    !words[0]?.includes("/") &&
      `command -v -- "$1" >/dev/null || { printf '%s: command not found\\n' "$1" >&2; exit 127; }`,
    `exec "$@"${descriptors.map((fd) => ` ${fd}>&-`).join("")}`,
  ];
  return ["/bin/sh", "-c", steps.filter(Boolean).join("; "), "sh", ...words];
}
