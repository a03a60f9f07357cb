import { expect, test } from "vitest";
import { CommandLine, OptionTable } from "../src/command-line.ts";

const ENTRIES = ["count|c", "context|C=", "color?", "in-place|i?", "null|0", "null-data"];

function read(line: string, syntax = {}) {
  const { given, operands } = new CommandLine(line.split(" "), new OptionTable(ENTRIES, syntax));
  return [...given.map(({ name, value }) => `${name}=${value}`), ...operands].join(" ");
}

test.each([
  ["a -cC3 b", {}, "count= context=3 a b"],
  ["-cC -- a", {}, "count= context=-- a"],
  ["--context= - -- -c", {}, "context= - -c"],
  ["-i a -i.bak --color b --color=never", {}, "in-place= in-place=.bak color= color=never a b"],
  ["-c a -0", { ordered: true }, "count= a -0"],
  ["--cou --null --null-d -C --cou -- --cou", { abbreviations: true }, "count= null= null-data= context=--cou --cou"],
  ["-c3", { digits: "context" }, "count= context=3"],
])("%s", (line, syntax, expected) => {
  expect(read(line, syntax)).toBe(expected);
});

test.each([
  ["-cx", {}, "unrecognized option '-x'"],
  ["-c-", {}, "unrecognized option"],
  ["--cou", {}, "unrecognized option '--cou'"],
  ["--c", { abbreviations: true }, "unrecognized option '--c'"],
  ["-cC", {}, "option requires an argument -- 'C'"],
  ["--context", {}, "option '--context' requires an argument"],
])("%s is refused", (line, syntax, message) => {
  expect(() => read(line, syntax)).toThrow(message);
});
