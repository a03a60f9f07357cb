import { readdirSync, readFileSync } from "node:fs";

export const FOLDER = new URL("cases/", import.meta.url);

const read = (url) => JSON.parse(readFileSync(url, "utf8"));
export const everyday = read(new URL("../everyday.json", import.meta.url));

const UNORDERED = ["find -L with types", "find mmin"];

/** What /workspace holds before each case of `cases/`. */
export const FILES = { ...everyday.files, ...read(new URL("files.json", import.meta.url)) };

/** Each case is `{ run, stdout, exitCode }` as GNU's tools answered, with `stderr: true` if they wrote there. */
export function topics() {
  return readdirSync(FOLDER).map((file) => [file.replace(".json", ""), read(new URL(file, FOLDER))]);
}

/** `matches`; `loud` if it differs and says so; `silent` if nothing would tell a reader that it is wrong. */
export function verdict(expected, { stdout, stderr, exitCode }) {
  // GNU's find lists a folder in the order in which the disk happens to hold it.
  const tidy = (text) => (UNORDERED.includes(expected.name) ? text.split("\n").sort().join("\n") : text);
  if (tidy(stdout) === tidy(expected.stdout) && exitCode === (expected.exitCode ?? exitCode)) return "matches";
  return (expected.stderr ? /simulated shell|not supported/.test(stderr) : stderr !== "") ? "loud" : "silent";
}

/** Runs a case in a workspace that holds `files` and nothing else. */
export async function runCase(fs, shell, files, script) {
  await fs.batch(async (batch) => {
    for (const folder of ["/workspace", "/tmp"]) await batch.rm(folder, { recursive: true, force: true });
    for (const [name, content] of Object.entries(files)) {
      await batch.mkdir(`/workspace/${name}`.replace(/\/[^/]*$/, ""), { recursive: true });
      await batch.writeFile(`/workspace/${name}`, content);
    }
  });
  return shell.exec(script, { timeoutMs: 60_000 });
}
