/** How just-bash words a call that failed, whatever the cause. */
export const BOGUS_ENOENT: RegExp = /no such file|cannot open redirect target|ECANCELED/i;

/** Drops the lines that pass off a failed call as a missing file: all such lines, or those with one of `names`. */
export function stripBogusEnoent(output: string, names?: Set<string>): string {
  const isFalse = (line: string): boolean =>
    BOGUS_ENOENT.test(line) && (!names || line.split(/[/'"]|: /).some((word) => names.has(word)));
  return output.replace(/[^\n]*\n?/g, (line) => (isFalse(line) ? "" : line));
}
