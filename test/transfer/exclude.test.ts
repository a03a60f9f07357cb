import { expect, test } from "vitest";
import { compileExclude } from "../../src/workspace/index.ts";

test.each([
  ["*.{pem,key}", "a/b.key", "a/b.keys"],
  ["logs/**", "logs", "a/logs"],
  ["{src/**,x}", "src/a/b", "lib/a"],
  ["**/.env", ".env", ".envy"],
  ["[!a].txt", "b.txt", "a.txt"],
  ["app/[id]/*.ts", "app/[id]/page.ts", "app/id/page.ts"],
  ["app/(auth)", "app/(auth)", "app/auth"],
  ["{{name}}/*.pyc", "{{name}}/a.pyc", "x/a.pyc"],
  ["././a", "a", "b/a"],
  ["[a\\-z]", "-", "b"],
  ["[\\^a]", "^", "\\"],
  ["[\\^]", "^", "a"],
  ["[!\\]-]", "a", "]"],
  ["*.log", "line\nfeed.log", "a.log.txt"],
])("%s leaves out %j and not %j", (pattern, out, kept) => {
  const excluded = compileExclude([pattern]);
  expect([excluded(out, true), excluded(kept, true)]).toEqual([true, false]);
});

test.each(["*.@(pem|key)", "*.(pem|key)", "+(a)", "log{1..9}", "a[b", "src\\dist", "{a,b"])(
  "%s is refused, not taken as text",
  (pattern) => {
    expect(() => compileExclude([pattern])).toThrow(/EINVAL: cannot exclude/);
  },
);
