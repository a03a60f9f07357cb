import { inspect } from "node:util";
import { expect, test } from "vitest";
import { checkProvider } from "../../src/machines/sandbox/options.ts";
import { sandboxProvider } from "../../src/machines/sandbox/registry.ts";

const value = "hunter2";
const hosts = ["a.test"];

test.for([
  [value, /secrets must be an object/],
  [new Map([["A", value]]), /not a Map/],
  [{ A: value }, /secrets.A must be an object/],
  [{ A: undefined }, /secrets.A must be an object/],
  [{ [`A=${value}`]: { value, hosts } }, /name of a variable/],
  [{ https_proxy: { value, hosts } }, /that the sandbox sets/],
  [{ SSL_CERT_FILE: { value, hosts } }, /that the sandbox sets/],
  [{ PASSED: { value, hosts } }, /secrets.PASSED is also in passEnv/],
  ...[undefined, "", " \n", `${value}\nmore`, `${value}é`, [value]].map((bad) => [
    { A: { value: bad, hosts } },
    /A.value must/,
  ]),
  ...[undefined, [], value].map((bad) => [{ A: { value, hosts: bad } }, /A.hosts must/]),
  ...["*", `a.test/${value}`, 1].map((bad) => [{ A: { value, hosts: ["a.test", bad] } }, /A.hosts.1 must/]),
  [{ A: { value, hosts, header: `Bearer ${value}` } }, /A.header must/],
  ...["Host", "content-length", "Proxy-Authorization"].map((header) => [
    { A: { value, hosts, header } },
    /A.header cannot/,
  ]),
  [{ A: { value, host: hosts } }, /did you mean hosts/],
] as [unknown, RegExp][])("bad secrets are EINVAL, and the error shows no value (%#)", async ([secrets, message]) => {
  const checking = async () => checkProvider({ type: "bubblewrap", passEnv: ["PASSED"], secrets } as never);
  const error = await checking().catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "EINVAL", message: expect.stringMatching(message) });
  expect(inspect(error)).not.toContain(value);
});

test("local refuses secrets, and says why", () => {
  expect(() => checkProvider({ type: "local", secrets: { A: { value, hosts } } })).toThrow(/^ENOTSUP.*can read all/);
});

test.for(["bubblewrap", "container"])("%s tells the model of the placeholders", (type) => {
  const secrets = {
    A: { value: `${value}\n`, hosts },
    B: { value: () => value, hosts: ["*.b.test"], header: "X-Key" },
  };
  const config = checkProvider({ type, secrets, ...(type === "container" && { image: "any" }) });
  const text = sandboxProvider(type).describe(config);
  expect(text).toContain("reachable, through the HTTP proxy in $https_proxy: a.test, *.b.test.");
  expect(text).toContain("$A (in the Authorization header, for a.test); $B (in the X-Key header, for *.b.test)");
  expect(text).not.toContain(value);
});
