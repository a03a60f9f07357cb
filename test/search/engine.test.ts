import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Backtracker } from "../../src/regex/backtracker.ts";
import { Matcher } from "../../src/regex/matcher.ts";
import { Nfa } from "../../src/regex/nfa.ts";
import { parsePatterns } from "../../src/regex/parser.ts";
import { PatternError } from "../../src/regex/pattern.ts";
import { Prefilter } from "../../src/regex/prefilter.ts";
import { LineSelector } from "../../src/search/lines.ts";

const joined = (parts, maxLength) => fc.array(parts, { minLength: 1, maxLength }).map((all) => all.join(""));

function finished(work) {
  for (let step = work.next(); ; step = work.next()) if (step.done) return step.value;
}

/** What a selector gives its sink when the bytes come cut at `cuts`. */
function selected(bytes, cuts, selection) {
  const given = [];
  const all = { invert: false, maxCount: Infinity, before: 0, after: 0, numbers: true, ...selection };
  const selector = new LineSelector(all, function* ({ bytes, offset, number }, isSelected, afterGap) {
    given.push({ text: bytes.toString("latin1"), offset, number, isSelected, afterGap });
    yield;
    return true;
  });
  const ends = [...cuts.toSorted((a, b) => a - b), Infinity];
  ends.every((end, index) => finished(selector.push(bytes.subarray(ends[index - 1] ?? 0, end), end === Infinity)));
  return given;
}

const letters = [..."aabbkKsSQ1 é\u212a\u017fя😀\ufffd"];
const content = fc
  .tuple(
    fc.array(joined(fc.constantFrom(...letters, ...letters, "ab", "ask", ..."+(.\\\t"), 6), {
      minLength: 30,
      maxLength: 30,
    }),
    fc.constantFrom("utf8", "utf8", "latin1"),
  )
  .map(([lines, encoding]) => Buffer.from(lines.join("\n"), encoding));
const cuts = fc.array(fc.nat(200), { maxLength: 8 });

// biome-ignore format: a table
const syntax = [
  ..."*+?|.^$", "{0}", "{2}", "{1,2}", "\\{0,1\\}", "\\|", "\\+", "(a|b)", "(ab|Q)+", "\\(a\\|b\\)", "(a*)*", "(.)\\1", "(?i)", "(?i:a)", "(?>a|ab)",
  "(?=a)", "(?<!b)", "[ab]", "[^a]", "[K-Q]", "[[:alpha:]]", "\\w", "\\W", "\\d", "\\b", "\\B", "\\<", "\\t", "\\pL", "\\K", "ask",
];
const pattern = joined(fc.oneof(fc.constantFrom(...letters), fc.constantFrom(...syntax)), 4);

test("the prefilter and the DFA select the lines that the backtracker matches, wherever the bytes are cut", () => {
  const dialects = fc.constantFrom("basic", "extended", "fixed", "perl", "rust");
  const texts = fc.array(pattern, { minLength: 1, maxLength: 2 });
  let matched = 0;
  const agree = (texts, dialect, flags, bytes, cuts) => {
    let parsed: ReturnType<typeof parsePatterns>;
    try {
      parsed = parsePatterns(texts, dialect, flags);
    } catch (error) {
      return void expect(error).toBeInstanceOf(PatternError);
    }
    const backtracker = new Backtracker(new Nfa(parsed, dialect));
    const expected = bytes
      .toString("latin1")
      .split("\n")
      .filter((line) => finished(backtracker.find(Buffer.from(line, "latin1"), 0)));
    expect(selected(bytes, cuts, { matcher: new Matcher(parsed, dialect) }).map(({ text }) => text)).toEqual(expected);
    if (expected.length > 0) matched++;
  };
  fc.assert(fc.property(texts, dialects, fc.constantFrom("", "i"), content, cuts, agree), { seed: 7, numRuns: 800 });
  expect(matched).toBeGreaterThan(200);
});

test("context, numbers and offsets do not depend on where the bytes are cut", () => {
  const matcher = new Matcher(parsePatterns(["ask"], "fixed", ""), "fixed");
  const selection = fc.record({
    invert: fc.boolean(),
    maxCount: fc.constantFrom(1, 3, Infinity),
    before: fc.nat(4),
    after: fc.nat(2),
  });
  const agree = (bytes, cuts, selection) => {
    expect(selected(bytes, cuts, { matcher, ...selection })).toEqual(selected(bytes, [], { matcher, ...selection }));
  };
  fc.assert(fc.property(content, cuts, selection, agree), { seed: 7, numRuns: 300 });
});

test("a DFA that outgrows its table starts afresh, and is still right", () => {
  const lines = Array.from({ length: 3000 }, (_, index) => (BigInt(index + 3) ** 9n).toString(2));
  const matcher = new Matcher(parsePatterns(["1[01]{24}$"], "extended", ""), "extended");
  const found = selected(Buffer.from(lines.join("\n")), [], { matcher });
  expect(found.map(({ text }) => text)).toEqual(lines.filter((line) => line.at(-25) === "1"));
});

describe("the prefilter", () => {
  const admits = (text, flags, ...samples) => {
    const prefilter = Prefilter.of(parsePatterns([text], "extended", flags));
    return samples.map((sample) => prefilter.candidatesIn(Buffer.from(sample))(0) < Infinity);
  };

  test.each([
    ["needle", "needle", "need le"],
    ["^ne+dle.*(x|y)$", "edle", "ne x y"],
    ["(one|two)s?", "two", "s"],
    ["\\bneedle\\d+", "needle1", "needle"],
    ["слово", "слово", "слова"],
    ["[A-Z]{3}[0-9]{4}[a-z]", "xABC1234d", "ABC123d AB1234d"],
  ])("of %s keeps %j and rules out %j", (pattern, kept, skipped) => {
    expect(admits(pattern, "", kept, skipped)).toEqual([true, false]);
  });

  test("without regard to case, counts the letters that fold into ASCII", () => {
    expect(admits("ask", "i", "ASK", "a\u017f\u212a", "asc")).toEqual([true, true, false]);
  });

  test.each(["a*", "needle|", "\\w+", "[^a]{9}"])("of %s rules out nothing", (pattern) => {
    expect(Prefilter.of(parsePatterns([pattern], "extended", ""))).toBeUndefined();
  });
});
