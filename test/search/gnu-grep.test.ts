import { spawnSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { onDisk, shells } from "./shells.ts";

const files = {
  "a.ts": "foo\nbar foo_bar\n\nFOO baz\nfoo(1)\ncolor colour\na+b a{1} [x] a\\b !\nlast foo",
  "b.md": "# foo\n-v\n1\n2\n3\nfoo 42\nfoo foo\n4\n",
  ".env": "foo=1\n",
  ".github/workflows/ci.yml": "run: foo\n",
  "app/[id]/[slug].tsx": "foo route\n",
  "app/(group)/a**b/it's.ts": "foo odd\n",
  "-dash.ts": "foo dash\n",
  "src/deep/c.ts": "nothing\nfoo deep\n",
  "crlf.txt": "foo\r\nbar\r\n",
  "bom.txt": "\ufefffoo first\nfoo second\n",
  "é/слова.txt": "café au lait\ncafés\nСлово слово\n日本語 foo\n😀 x\n",
  "binary.bin": Buffer.from("foo\0bar\nfoo\n"),
  "late-nul.log": Buffer.from(`foo early\n${"filler\n".repeat(30_000)}\0foo late\n`),
  "latin1.txt": Buffer.from("foo plain\nfoo caf\xe9\nfoo again\n", "latin1"),
  "empty.txt": "",
  "words.txt": "fo\nfoo\nfoo_\nba\nbar\nBAZ\ncolor\ncol\na+b\nlast\n42\n",
};
const links = { "link.ts": "a.ts", linked: "src", dangling: "nowhere", "src/up": ".." };

const { ours } = await shells(files, { links });

const isGnu = /GNU grep\) 3\.([5-9]|\d\d)/.test(spawnSync("grep", ["--version"], { encoding: "utf8" }).stdout ?? "");

describe.skipIf(!isGnu)("grep answers as the host's GNU grep does", () => {
  const root = onDisk(files, links);

  async function compare(args, { stdin = "", messages = true } = {}) {
    const env = { PATH: process.env.PATH, LC_ALL: "C.UTF-8" };
    const gnu = spawnSync("grep", args, { cwd: root, env, input: stdin, encoding: "utf8" });
    const result = await ours(["grep", ...args], { stdin });
    // GNU walks a folder in the order of the disk.
    const lines = (text) => (args.some((arg) => /^-\w*r/i.test(arg)) ? text.split(/[\n\0]/).sort() : text);
    expect({ exitCode: result.exitCode, stdout: lines(result.stdout) }).toEqual({
      exitCode: gnu.status,
      stdout: lines(gnu.stdout),
    });
    if (messages) expect(lines(result.stderr)).toEqual(lines(gnu.stderr.replace(/^grep: warning: .*\n/gm, "")));
  }

  const paths = [".", "./", "src", "src/", "a.ts", "link.ts", "linked", ".github", "app/[id]/[slug].tsx", "-dash.ts"];
  test.each([...paths, "binary.bin", "missing", "dangling", ""])("Flue's command on the path %j", async (path) => {
    await compare(["-rnH", "-E", "--", "fo+", path]);
    await compare(["-rnH", "-F", "--", "foo", path]);
    await compare(["-rnH", "-F", "--", "absent", path]);
  });

  const globs = ["*.ts", "*", ".*", "?.md", "[ab].*", "[!a].*", "*.{ts,md}", "**/*.ts", "src/*/c.ts", "\\[slug\\].tsx"];
  test.each([...globs, "[slug].tsx", "it's.ts", "!a.ts", "(a|b).ts", "*.TS", "**.ts", "сл*"])(
    "Flue's command with --include=%s",
    (glob) => compare(["-rnH", "-E", `--include=${glob}`, "--", "foo", "."]),
  );

  // biome-ignore format: a table
  const patterns = [
    "^foo", "foo$", "^$", "", "foo|baz", "(foo|bar) ", "colou?r", "o{2}", "o{,1}r", "fo{1,}", "a{1", "a\\{1\\}", "foo\\(",
    "\\<foo\\>", "\\bfoo\\b", "foo\\B", "\\bcafé\\b", "\\<слово\\>", "caf\\w ", "^\\w+ \\w+$", "\\s42", "\\S+\\s\\S+$", "\\W$",
    "[[:upper:]]", "^[[:alpha:]]+$", "[[:digit:]]{2}", "[[:space:]]$", "[[:punct:]]{2}", "[\\]", "[!]", "[]x]", "[^]a-z ]",
    "[a-]v", "^. x", "^.foo", "*foo", "fo+?x|z", "o**", "1)", "()", "a|", "-v", "foo\nbaz", "日本",
    "(", "[a", "a\\", "[z-a]", "[[:nope:]]", "[:space:]", "a{2,1}",
  ];
  test.each(patterns)("Flue's command with the pattern %j", async (pattern) => {
    await compare(["-rnH", "-E", "--", pattern, "a.ts", "b.md", "crlf.txt", "bom.txt", "é"]);
    await compare(["-rnH", "-F", "--", pattern, "a.ts", "b.md", "é"]);
  });

  test.each([
    "colou\\?r",
    "fo\\+",
    "foo\\|baz",
    "\\(fo\\)\\{1\\}o",
    "a+b",
    "a{1}",
    "foo(1)",
    "*",
    "^*",
    "a^",
    "$a",
    "\\)",
    "\\(o\\)\\1",
    "\\(a\\)\\2",
  ])("the basic pattern %j", (pattern) => compare(["--", pattern, "a.ts"]));

  test.each(["(\\w+) \\1", "(o|b)\\1*", "^(.)(.).*\\1\\2", "(a*)*\\1b", "(x)?\\1foo"])(
    "the back-reference in %j",
    async (pattern) => {
      for (const flags of ["-nE", "-oE", "-iE"]) await compare([flags, pattern, "a.ts", "b.md", "é/слова.txt"]);
    },
  );

  // biome-ignore format: a table
  test.each([
    "foo \\K\\d+", "(?<=foo )\\w+", "(?<!bar )foo", "foo(?=\\()", "foo(?! |$)", "f.*?o", "fo|foo", "o++o", "(?>fo|foo)\\b", "(?i)foo b",
    "(?i:F)oo", "(?x) f o o # why", "\\Qa+b\\E", "\\x66\\157\\x{6f}", "\\p{Cyrillic}+", "\\p{L}\\PL", "[\\d\\s]+", "[^\\W_]{4}", "[\\]x]",
    "(?<w>foo) \\k<w>", "(?P<w>o)(?P=w)", "(o)\\g{-1}", "\\Afoo\\z", "\\h\\d", "(o*)*b", "(|o)+", "(?=(fo+))\\1 ", "\\<", "(", "a)", "*a", "\\p{Nope}",
  ])("the Perl pattern %j", async (pattern) => {
    for (const flags of ["-nP", "-obP", "-ciP"]) await compare([flags, pattern, "a.ts", "b.md", "é/слова.txt"], { messages: false });
  });

  // biome-ignore format: a table
  test.each([
    "-H foo a.ts", "--with-filename foo a.ts", "-Hh foo a.ts b.md", "-hH foo a.ts", "-H --no-filename foo a.ts", "foo a.ts -nH",
    "-Hie foo a.ts", "-H -e foo -e -v b.md", "-Hi слово é/слова.txt", "-Hw foo a.ts", "-Hx foo a.ts crlf.txt", "-Hv foo a.ts",
    "-Hc foo a.ts empty.txt binary.bin", "-Hcm1 foo a.ts", "-Hm0 foo a.ts", "-Hl foo a.ts empty.txt", "-HL foo a.ts empty.txt",
    "-Hob fo* a.ts é/слова.txt", "-HoE fo|foo_b a.ts", "-Hq foo missing a.ts", "-Hs foo missing a.ts", "-H foo src a.ts",
    "-HnA1 foo a.ts b.md", "-Hn -B2 foo a.ts b.md", "-Hn -1 42 b.md", "-H --context=0 foo b.md", "-Hn -m1 -A9 foo b.md",
    "-rH foo", "-RH deep src", "-RH foo dangling link.ts", "-rlZ foo src", "-rI foo binary.bin a.ts", "-Ha bar binary.bin",
    "-rH --exclude-dir=deep --exclude *.md foo .", "-rH --exclude=a.* --include=*.ts foo .", "--color=never foo a.ts",
    "-H -f crlf.txt crlf.txt", "-Hv -f empty.txt b.md", "-H -f missing a.ts", "-H foo", "-Hc foo - a.ts -", "-HP \\d+ b.md",
    "-HP foo", "-PZ foo a.ts b.md", "-wP fo+ a.ts", "-xP foo|1 b.md", "-r foo .", "foo binary.bin latin1.txt src", "-c caf. latin1.txt",
    "-z foo binary.bin", "-Pzo (?s)bar.*?baz a.ts", "-Pzo (?m)^foo.$ crlf.txt", "-zc ^bar a.ts", "--label=in -H foo", "-d skip foo src a.ts",
    "-d recurse deep src", "-i --no-ignore-case FOO a.ts", "-A1 --group-separator=++ foo b.md a.ts", "-A1 --no-group-separator foo b.md a.ts",
    "--recur --line-n deep src", "-e --recur -- --recur", "-r --exclude-from=bom.txt deep src", "-vn -C1 foo a.ts b.md", "-vm2 -A1 foo b.md", "-ov -C1 foo b.md", "foo a.ts/",
    "-wo -f words.txt a.ts", "-ioF -f words.txt a.ts b.md", "-n -B3 late late-nul.log", "-vc foo late-nul.log binary.bin",
  ])("grep %s", (line) => compare(line.split(" "), { stdin: "foo é\nbar\n" }));

  test("random extended patterns", async () => {
    const atom = fc.constantFrom(
      "f",
      "o",
      "foo",
      "a",
      "é",
      " ",
      ".",
      "\\w",
      "\\W",
      "[a-f]",
      "[^o]",
      "(o|ba)",
      "(fo*|)",
    );
    const piece = fc
      .tuple(atom, fc.constantFrom("", "", "", "*", "+", "?", "{2}", "{1,2}"))
      .map((parts) => parts.join(""));
    const branch = fc
      .tuple(
        fc.constantFrom("", "", "^", "\\<"),
        fc.array(piece, { minLength: 1, maxLength: 3 }),
        fc.constantFrom("", "", "$", "\\>"),
      )
      .map((parts) => parts.flat().join(""));
    const pattern = fc.array(branch, { minLength: 1, maxLength: 2 }).map((branches) => branches.join("|"));
    await fc.assert(
      fc.asyncProperty(pattern, fc.constantFrom("-n", "-i", "-o", "-x", "-v", "-c"), (text, flag) =>
        compare(["-E", flag, "--", text, "a.ts", "é/слова.txt"]),
      ),
      { seed: 7, numRuns: 150 },
    );
  });
});
