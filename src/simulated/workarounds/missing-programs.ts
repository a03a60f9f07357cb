import { REAL_PROGRAMS } from "./notices.ts";

const PYTHON = `bashOptions.python (s3cfs --python) provides python3 with its standard library; ${REAL_PROGRAMS}`;
const NETWORK = `bashOptions.network provides curl; ${REAL_PROGRAMS}`;

const PROVIDED_BY = new Map([
  ["git", `the just-git package provides it as a custom command; ${REAL_PROGRAMS}`],
  ["node", `bashOptions.javascript provides js-exec, which runs plain JavaScript; ${REAL_PROGRAMS}`],
  ["js-exec", "bashOptions.javascript provides it"],
  ["python", PYTHON],
  ["python3", PYTHON],
  ["curl", NETWORK],
  ["wget", NETWORK],
  ["perl", `use sed or awk; ${REAL_PROGRAMS}`],
]);

export function missingProgram(name: string): string {
  return `bash: ${name} is not in this simulated shell: ${PROVIDED_BY.get(name) ?? REAL_PROGRAMS}`;
}
