const STAR = 0x2a;
/** A shorter piece of base64 would be found by chance. */
const SHORTEST_PIECE = 8;

/** The ways in which a reply may plainly quote this value. */
export function spellings(given: string): string[] {
  const value = given.trim();
  const json = JSON.stringify(value).slice(1, -1);
  const inUrls = [encodeURIComponent(value), encodeURI(value), new URLSearchParams({ v: value }).toString().slice(2)];
  // Python leaves slashes as they are.
  inUrls.push(encodeURIComponent(value).replaceAll("%2F", "/"));
  const inLowerCase = inUrls.map((text) => text.replace(/%../g, (code) => code.toLowerCase()));
  return [value, json, json.replaceAll("/", "\\/"), ...inUrls, ...inLowerCase];
}

/** What the base64 of any text that holds this value has in it: one piece for each place in a group of three bytes. */
export function base64Pieces(value: string): string[] {
  const pieces = [0, 1, 2].map((skipped) => {
    const groups = Math.max(0, Math.floor((value.length - skipped) / 3));
    return btoa(value.slice(skipped, skipped + 3 * groups));
  });
  return pieces.filter((piece) => piece.length >= SHORTEST_PIECE);
}

/** Overwrites some texts with stars, in bytes that come piece by piece. No length changes, so any framing stays right. */
export class Mask {
  readonly #hidden: Buffer[];
  /** The last bytes, if a hidden text begins like them: as they came, and with what is already known to be hidden. */
  #held: { plain: Buffer; masked: Buffer } | undefined;

  constructor(hidden: string[]) {
    this.#hidden = [...new Set(hidden)].filter(Boolean).map((text) => Buffer.from(text, "latin1"));
  }

  /** Returns all that can be passed on now. */
  push(bytes: Buffer): Buffer {
    const plain = this.#held ? Buffer.concat([this.#held.plain, bytes]) : bytes;
    const masked = this.whole(plain, this.#held?.masked);
    const sure = this.#hidden.reduce((least, text) => Math.min(least, unfinishedAt(plain, text)), plain.length);
    this.#held = sure < plain.length ? { plain: plain.subarray(sure), masked: masked.subarray(sure) } : undefined;
    return masked.subarray(0, sure);
  }

  /** Returns what was held back. The next `push` starts afresh. */
  flush(): Buffer {
    const rest = this.#held?.masked ?? Buffer.alloc(0);
    this.#held = undefined;
    return rest;
  }

  /** For bytes that stand by themselves. The result begins with `start`. */
  whole(plain: Buffer, start?: Buffer): Buffer {
    const masked = Buffer.from(plain);
    start?.copy(masked);
    for (const text of this.#hidden) {
      for (let at = plain.indexOf(text); at !== -1; at = plain.indexOf(text, at + 1))
        masked.fill(STAR, at, at + text.length);
    }
    return masked;
  }
}

/** Where `text` may have begun at the end of `bytes`, or else their length. */
function unfinishedAt(bytes: Buffer, text: Buffer): number {
  const first = text[0] as number;
  for (
    let at = bytes.indexOf(first, Math.max(0, bytes.length - text.length + 1));
    at !== -1;
    at = bytes.indexOf(first, at + 1)
  ) {
    if (bytes.subarray(at).equals(text.subarray(0, bytes.length - at))) return at;
  }
  return bytes.length;
}
