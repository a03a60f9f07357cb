/** Private-use characters: the first opens the name of a file that is really a call to the host, the others are in it. */
export const [HOST, FIELD, NEWLINE] = ["\u{10e720}", "\u{10e721}", "\u{10e722}"];

/** What restated programs call, in awk. Only those that a program needs are added to it. */
export const PRELUDE: Record<string, string> = {
  // just-bash reads a file once for each name, so each call has a number. Its `system` throws, which ends the program.
  __host: `(request, reply) { if ((getline reply < ("${HOST}" (++__calls) "${FIELD}" request)) < 0) system(""); if (index(reply, "${NEWLINE}")) gsub(/${NEWLINE}/, "\\n", reply); return reply }`,
  // Of a number, %c gives the character with that code, and of a string its first.
  __isNumber: `(x) { return x != "" && (("x" sprintf("%c", x)) != ("x" substr(x, 1, 1)) || (x > 53 && x < 54 && length(x) > 14)) }`,
  __text: `(x, format) { return (x + 0 == int(x + 0) && x + 0 < 1e21 && x + 0 > -1e21) || !__isNumber(x) ? x : __host("sprintf${FIELD}" format "${FIELD}" x) }`,
  __typed: `(x) { return (__isNumber(x) ? "n" : "v") x }`,
  __pattern: `(s) { if (!(s in __patterns)) __patterns[s] = __host("pattern${FIELD}" s); return __patterns[s] }`,
  __number: `(x) { return length(x) ? x : 0 }`,
  __int: "(x) { return x + 0 < 0 ? -int(-x) : int(x) }",
  __divisor: `(x) { if (x + 0 == 0) __fatal("division by zero attempted"); return x }`,
  __fatal: `(message) { __host("fatal${FIELD}" message) }`,
  __substr: `(s, from, count) { from = __int(from); count = __int(count); if (from < 1) from = 1; return count > 0 ? substr(s, from, count) : "" }`,
  __separator: `(s) { return length(s) == 1 && s != " " ? __host("literal${FIELD}" s) : s == " " ? s : __pattern(s) }`,
  __setFS: `(s) { if (!length(s)) __fatal("an empty FS is not supported in this simulated shell: use substr"); __FS = s; FS = __separator(s); return s }`,
  __trim: '(s) { gsub(/^[ \\t\\n]+|[ \\t\\n]+$/, "", s); return s }',
  __record: `() { if (__hasRS && index($0, "${NEWLINE}")) gsub(/${NEWLINE}/, "\\n") }`,
  __getline: "(got) { got = (getline); if (got > 0) { FNR++; __record() } else __checkEnd(); return got }",
  __getlineInto: "(got) { got = (getline __line); if (got > 0) FNR++; else __checkEnd(); return got }",
  __checkEnd: `() { if (!__isEnd && (!__hasBegun || FILENAME != ARGV[ARGC - 1] && ARGC > 1)) __fatal("getline before or across input files is not supported in this simulated shell: use getline < file") }`,
  __readFrom: `(how, name, reply) { reply = __host("read${FIELD}" how "${FIELD}" name); __line = substr(reply, 3); return substr(reply, 1, 2) + 0 }`,
};

export function withPrelude(program: string): string {
  const needed = new Set<string>();
  const add = (code: string): void => {
    for (const [name] of code.matchAll(/__[a-zA-Z]+(?=\()/g)) {
      if (needed.has(name) || !PRELUDE[name]) continue;
      needed.add(name);
      add(PRELUDE[name]);
    }
  };
  add(program);
  // Parameters are global variables in just-bash, so these get names of their own.
  const define = (name: string): string => {
    const code = PRELUDE[name] ?? "";
    const params: string[] = code.slice(0, code.indexOf(")")).match(/\w+/g) ?? [];
    return `function ${name}${code.replace(/"(?:\\.|[^"\\])*"|\w+/g, (found) => (params.includes(found) ? `${name}_${found}` : found))}\n`;
  };
  return [...needed].map(define).join("") + program;
}
