import { createHmac } from "node:crypto";
import type { Header } from "../../../../host/proxy/headers.ts";
import { Refusal } from "../../../../host/proxy/refusal.ts";
import { type HostPattern, matches, type Target } from "../../../../host/proxy/targets.ts";
import type { Secret } from "../../types.ts";
import { base64Pieces } from "../masking/mask.ts";
import { DEFAULT_HEADER, hostsOf, usableValue } from "../secret-options.ts";

/** How many of a secret's values are still masked, the present one included. */
const REMEMBERED = 4;
const BASIC = /^(basic +)([a-z\d+/]+=*)$/i;

interface Entry {
  name: string;
  placeholder: string;
  hosts: HostPattern[];
  /** In lower case. */
  header: string;
  value: Secret["value"];
  /** The newest first. */
  recent: string[];
}

/** One sandbox's secrets: their placeholders, and where the values may go. */
export class Vault {
  readonly #entries: Entry[];

  constructor(secrets: Record<string, Secret>, seed: string) {
    this.#entries = Object.entries(secrets).map(([name, secret]) => ({
      name,
      placeholder: `s3cfs_secret_${createHmac("sha256", seed).update(`placeholder ${name}`).digest("hex").slice(0, 32)}`,
      hosts: hostsOf(secret),
      header: (secret.header ?? DEFAULT_HEADER).toLowerCase(),
      value: secret.value,
      recent: [],
    }));
    this.use(secrets);
  }

  get placeholders(): Record<string, string> {
    return Object.fromEntries(this.#entries.map(({ name, placeholder }) => [name, placeholder]));
  }

  get hosts(): HostPattern[] {
    return this.#entries.flatMap(({ hosts }) => hosts);
  }

  /** Takes the values. Names, hosts and headers stay as they were. */
  use(secrets: Record<string, Secret>): void {
    for (const entry of this.#entries) {
      entry.value = secrets[entry.name]?.value ?? entry.value;
      remember(entry, usableValue(entry.value));
    }
  }

  /** The names of the target's secrets whose placeholders stand in their headers. */
  wantedBy(target: Target, headers: Header[]): string[] {
    return this.#wanted(target, headers).map(({ name }) => name);
  }

  /** Puts those values in. `sent` is what it has written. Rejects with a `Refusal` if a value cannot be had. */
  async fill(target: Target, headers: Header[]): Promise<{ headers: Header[]; sent: string[] }> {
    const wanted = this.#wanted(target, headers);
    const sent = await Promise.all(wanted.map(presentValue));
    const filled = headers.map(([name, text]): Header => {
      const put = (into: string): string =>
        wanted.reduce(
          (done, { header, placeholder }, n) =>
            header === name.toLowerCase() ? done.split(placeholder).join(sent[n]) : done,
          into,
        );
      const basic = readBasic(text);
      if (!basic || put(basic.login) === basic.login) return [name, put(text)];
      const encoded = btoa(put(basic.login));
      sent.push(encoded);
      return [name, basic.scheme + encoded];
    });
    return { headers: filled, sent };
  }

  /** What the target may know from earlier requests. */
  knownTo(target: Target): string[] {
    const values = this.#entries.flatMap(({ hosts, recent }) => (matches(hosts, target) ? recent : []));
    return [...values, ...values.flatMap(base64Pieces)];
  }

  #wanted(target: Target, headers: Header[]): Entry[] {
    return this.#entries.filter(
      ({ hosts, header, placeholder }) =>
        matches(hosts, target) &&
        headers.some(
          ([name, text]) => name.toLowerCase() === header && (readBasic(text)?.login ?? text).includes(placeholder),
        ),
    );
  }
}

async function presentValue(entry: Entry): Promise<string> {
  let given: unknown = entry.value;
  try {
    if (typeof given === "function") given = await given();
  } catch {
    // Not even the debug log gets this error, which may quote the value.
    throw new Refusal(502, `the secret ${entry.name} was not sent: its function failed`);
  }
  const value = usableValue(given);
  if (!value)
    throw new Refusal(502, `the secret ${entry.name} was not sent: its value is empty, or no header can hold it`);
  remember(entry, value);
  return value;
}

function remember(entry: Entry, value: string | undefined): void {
  if (value) entry.recent = [...new Set([value, ...entry.recent])].slice(0, REMEMBERED);
}

function readBasic(text: string): { scheme: string; login: string } | undefined {
  const [, scheme, encoded = ""] = BASIC.exec(text) ?? [];
  return scheme ? { scheme, login: Buffer.from(encoded, "base64").toString("latin1") } : undefined;
}
