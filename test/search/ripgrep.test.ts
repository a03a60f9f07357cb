import { spawnSync } from "node:child_process";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { ripgrep } from "../support/ripgrep.ts";
import { onDisk, shells } from "./shells.ts";

const files = {
  "a.ts": "foo\nbar foo_bar foo\n\n  FOO baz\nfoo(1)\ncolor colour\nlast foo",
  "b.md": "# foo\n1\n2\n3\nfoo 42\nfoo foo\n4\n",
  ".env": "foo=1\n",
  ".github/ci.yml": "run: foo\n",
  ".gitignore": "b.md\n",
  ".ignore": "*.tmp\n!.kept\n",
  ".kept": "foo kept\n",
  "x.tmp": "foo temporary\n",
  "app/[id]/page.tsx": "foo route\n",
  "node_modules/m/index.js": "foo module\n",
  "repo/.git/info/exclude": "mine\n",
  "repo/.gitignore": "# built\n/dist\n*.log\n!keep.log\nbuild/\r\ndocs/**/draft*\ncache/**\n!cache/a\n\\#odd\n",
  "repo/.rgignore": "!forced.log\n",
  ...Object.fromEntries(
    "mine dist/a.js src/dist/b.js x.log keep.log forced.log build/c src/build docs/draft docs/a/b/draft2 cache/a cache/b #odd src/gen.ts src/y.log inner/z.log inner/.git/HEAD"
      .split(" ")
      .map((name) => [`repo/${name}`, "foo\n"]),
  ),
  "repo/src/.gitignore": "gen.*\n!y.log\n",
  "odd/crlf.txt": "foo\r\nbar\r\n",
  "odd/bom.txt": "\ufefffoo first\nfoo second\n",
  "odd/utf16.txt": Buffer.from("\ufeffhay\nfoo é\n", "utf16le"),
  "odd/слова.txt": "café au lait\ncafés\nСлово слово ٣\n日本語 foo\n",
  "odd/binary.bin": Buffer.from("foo\0bar\nfoo\n"),
  "odd/.latin1": Buffer.from("foo caf\xe9\n", "latin1"),
  "odd/empty.txt": "",
  "odd/packed.gz": gzipSync("hay\nfoo packed\n".repeat(2)),
  "late/nul.txt": Buffer.from(`foo early\n${"filler\n".repeat(30_000)}\0foo late\n`),
  patterns: "colou?r\nbaz\n",
};
const links = { "link.ts": "a.ts", linked: "app" };

const { ours } = await shells(files, { links });

const isRecent = ripgrep && Number(/\d+/.exec(spawnSync(ripgrep, ["--version"], { encoding: "utf8" }).stdout)) >= 15;

/** Times differ, and the order of JSON's keys means nothing. */
const comparable = (args, stdout) =>
  args.includes("--json")
    ? stdout
        .split("\n")
        .filter(Boolean)
        .map((line) => JSON.parse(line, (key, value) => (/^(elapsed|bytes_printed)/.test(key) ? undefined : value)))
    : stdout.replace(/^[\d.]+ seconds.*\n/gm, "");

describe.skipIf(!ripgrep)("rg answers as ripgrep does", () => {
  const root = onDisk(files, links);

  async function compare(args, stdin = undefined) {
    const stdio = [stdin ? "pipe" : "ignore", "pipe", "pipe"];
    const real = spawnSync(ripgrep, ["--sort=path", ...args], {
      cwd: root,
      env: { PATH: process.env.PATH },
      input: stdin,
      stdio,
      encoding: "utf8",
    });
    const { stdout, stderr, exitCode } = await ours(["rg", ...args], { stdin });
    expect({ exitCode, stdout: comparable(args, stdout), complains: stderr !== "" }).toEqual({
      exitCode: real.status,
      stdout: comparable(args, real.stdout),
      complains: real.stderr !== "",
    });
  }

  // biome-ignore format: a table
  test.each([
    "", ".", "./app/", "repo", "repo/src", "repo/dist", "x.tmp link.ts linked", "gone a.ts", "--hidden", "-u", "-uu", "--no-ignore-vcs",
    "--no-ignore-parent repo/src", "--no-ignore-exclude repo", "--ignore-file .gitignore", "-L", "--max-depth=2 repo", "--max-filesize 9",
    "-g *.ts", "-g *.{ts,md}", "-g !repo", "-g !repo/ .", "-g !*.ts -g !**/odd/**", "-g repo/*.log", "-g /a.ts", "-g *.tmp", "-g .env", "-g app/**", "-g app", "-g *.ts a.ts b.md",
    "--iglob *.TS", "-g [", "-g {a", "-tts", "-t js -t md", "-Tts -Ttxt", "--type-add w:*.md -tw", "--type-add w:include:ts,md -tw", "--type-clear ts -tts", "-0 app",
  ])("rg --files %s", (line) => compare(["--files", ...line.split(" ").filter(Boolean)]));

  // biome-ignore format: a table
  test.each([
    "", "-n", "-i", "-S", "-w", "-x", "-v", "-c", "-vc", "-oc", "--count-matches", "-c --include-zero", "-l", "-l0", "--files-without-match", "-q", "-m1", "-m0", "-o", "-onb",
    "--column", "--column -o", "--vimgrep", "-I", "-0n", "--heading -n", "--heading -A1", "-nC1", "-A1 -C2", "-nm1 -A2", "-vn -B1", "-o -C1", "-B1 --context-separator=++", "-A1 --no-context-separator",
    "--passthru -n", "-r [$0]", "-or x", "--trim -i", "-M6", "-M6 --max-columns-preview", "-M3 -C1", "--color never", "--stats", "--stats -c",
  ])("rg %s", (line) => compare([...line.split(" ").filter(Boolean), "foo", "a.ts", "b.md", "app", "patterns"]));

  // biome-ignore format: a table
  test.each([
    "foo", "foo a.ts", "-H foo a.ts", "absent", "-g none foo", "foo gone", "-q foo gone a.ts", "-S FOO", "-f patterns a.ts", "-e color -e baz a.ts", "-F foo( a.ts", "-f odd/empty.txt a.ts",
    "-n ^foo odd", "-c foo odd", "-c caf. odd/.latin1", "--files-without-match foo odd", "foo odd/binary.bin", "-c foo odd/binary.bin", "bar odd/binary.bin a.ts", "-a bar odd", "-uuu bar odd", "foo late", "foo late/nul.txt", "-c foo late", "-l foo late",
    "-z packed odd", "foo$ odd/crlf.txt", "-o \\w+ odd/слова.txt", "\\d odd/слова.txt", "-o [[:alpha:]]+ odd/слова.txt", "-io \\bСЛОВО\\b odd", "-o fo|foo a.ts", "-on x* b.md", "(?i)foo a.ts", "( a.ts",
    "-r $2-$n-$$ (?P<n>f)(o+) a.ts", "-r $1x (f)oo a.ts", "-Po (?<=foo.)\\d+ b.md", "-Un 1\\n2 b.md", "-Uno \\d\\s+\\d b.md", "-Uc \\d\\n b.md", "-Un -C1 3\\nfoo b.md", "-U --multiline-dotall #.*3 b.md", "-Uv 1\\n2 b.md",
    "-Un \\Afoo a.ts", "-Un ^foo.*\\n^foo b.md", "-Ul foo\\sbar .", "-U --json 1\\n2 b.md", "1\\n2 b.md",
  ])("rg %s", (line) => compare(line.split(" ")));

  test.each(["foo", "-nH foo", "-c foo - a.ts", "-l foo", "foo b.md"])("rg %s with input", (line) =>
    compare(line.split(" "), "foo é\nbar\n"),
  );

  // biome-ignore format: a table
  test.skipIf(!isRecent).each([
    "--files -d1", "--files -d0", "--files --no-ignore-dot", "--files --no-require-git", "--files -tsh", "--json foo a.ts b.md patterns", "--json -C1 -rx foo b.md",
    "-o \\<f.*?o\\> a.ts", "-Ur X 1\\n2 b.md",
  ])("rg %s, since ripgrep 15", (line) => compare(line.split(" ")));

  test.skipIf(!isRecent)("its types are ripgrep's", async () => {
    const names = (list) => list.split("\n").map((line) => line.split(":")[0]);
    const real = names(spawnSync(ripgrep, ["--type-list"], { encoding: "utf8" }).stdout);
    // just-bash had these two.
    expect(names((await ours("rg --type-list")).stdout).filter((name) => !real.includes(name))).toEqual([
      "ini",

      "rb",
    ]);
  });
});
