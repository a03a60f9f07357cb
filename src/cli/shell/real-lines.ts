import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import type { WorkspaceShell } from "../../shell/shell.ts";
import { workspacePath } from "../../vfs/host-paths.ts";
import { tell } from "../output.ts";
import { runInForeground } from "./foreground.ts";
import type { Lines } from "./repl.ts";
import { endsInBackslash } from "./syntax.ts";

/** The state travels in one variable, and Linux passes none of 128 KiB. */
const STATE_BYTES = 120 * 1024;

/**
 * Takes up the last line's variables and folder, runs this one, and prints the new ones on stderr between two marks.
 * It is POSIX, since a container may have no bash.
 */
const AROUND_LINE = `
s3cfs_tag=$S3CFS_COMMAND s3cfs_line=$S3CFS_LINE s3cfs_mark=$S3CFS_MARK s3cfs_code=$S3CFS_CODE s3cfs_cwd=\${S3CFS_CWD:-$PWD}
s3cfs_state=$S3CFS_STATE s3cfs_start=$s3cfs_cwd
unset S3CFS_LINE S3CFS_MARK S3CFS_CODE S3CFS_CWD S3CFS_STATE
until cd "\${s3cfs_cwd:-/}" 2>/dev/null; do s3cfs_cwd=\${s3cfs_cwd%/*}; done
[ "$s3cfs_cwd" = "$s3cfs_start" ] || printf 's3cfs: %s is gone; now in %s\\n' "$s3cfs_start" "$PWD" >&2
eval "$s3cfs_state"
export S3CFS_COMMAND="$s3cfs_tag"
exec 9>&2
set -a; (exit "$s3cfs_code"); eval "$s3cfs_line" 9>&-
{ s3cfs_code=$?; set +aeux; } 2>/dev/null
printf '\\0%s%s\\0%s\\0' "$s3cfs_mark" "$PWD" "$(unset PWD s3cfs_code; export -p)" >&9
exit "$s3cfs_code"`;

/** Each line is a command of its own, and so a commit of its own, in a real shell. */
export class RealLines implements Lines {
  readonly #shell: WorkspaceShell;
  #cwd: string;
  /** As the last line left them, in the guest's own words. */
  #state: { cwd: string; variables: string } | undefined;

  constructor(shell: WorkspaceShell, cwd: string) {
    this.#shell = shell;
    this.#cwd = cwd;
  }

  get cwd(): string {
    return this.#cwd;
  }

  /** This machine's bash only parses it. */
  isUnfinished(script: string): boolean {
    const { stderr } = spawnSync("bash", ["-n"], { input: script, env: { PATH: process.env.PATH }, encoding: "utf8" });
    return /unexpected (EOF|end of file)|delimited by end-of-file/.test(stderr ?? "") || endsInBackslash(script);
  }

  async run(script: string, signal: AbortSignal): ReturnType<Lines["run"]> {
    const report = new Report();
    const { failure, isMidLine } = await runInForeground(this.#shell, script, {
      command: AROUND_LINE,
      cwd: this.#state ? undefined : this.#cwd,
      env: {
        S3CFS_LINE: script,
        S3CFS_MARK: report.mark,
        S3CFS_CODE: `${process.exitCode ?? 0}`,
        S3CFS_CWD: this.#state?.cwd ?? "",
        S3CFS_STATE: this.#state?.variables ?? "",
      },
      signal,
      sieve: (bytes) => report.sieve(bytes),
    });
    if (report.fields) this.#keep(...report.fields);
    return { exits: !report.fields && !failure && !signal.aborted, isMidLine };
  }

  #keep(cwd: string, variables: string): void {
    const fits = Buffer.byteLength(variables) <= STATE_BYTES;
    if (!fits) tell("s3cfs: the variables are too large to carry over, and are as they were before this command");
    this.#state = { cwd, variables: fits ? variables : (this.#state?.variables ?? "") };
    this.#cwd = workspacePath(cwd);
  }
}

/** Takes what `AROUND_LINE` prints last out of stderr. */
class Report {
  readonly mark = randomUUID();
  fields: [cwd: string, variables: string] | undefined;
  #held: Buffer = Buffer.of();

  sieve(bytes: Uint8Array): Uint8Array {
    const all = Buffer.concat([this.#held, bytes]);
    const opening = Buffer.from(`\0${this.mark}`);
    let start = all.indexOf(opening);
    if (start < 0) {
      // The piece may end inside the mark.
      const last = all.lastIndexOf(0);
      start = last >= 0 && opening.subarray(0, all.length - last).equals(all.subarray(last)) ? last : all.length;
    }
    this.#held = all.subarray(start);
    const [cwd = "", variables = "", after] = this.#held.toString("utf8", opening.length).split("\0");
    if (after === undefined) return all.subarray(0, start);
    this.fields = [cwd, variables];
    this.#held = Buffer.of();
    return Buffer.concat([all.subarray(0, start), Buffer.from(after)]);
  }
}
