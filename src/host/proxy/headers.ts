export type Header = [name: string, value: string];

/** These are about one connection, so a proxy does not pass them on. */
export const HOP_BY_HOP: RegExp = /^(?:connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade)$/i;

/** From `rawHeaders` or `rawTrailers`. */
export function pairs(raw: string[]): Header[] {
  return raw.flatMap((name, at): Header[] => (at % 2 ? [] : [[name, raw[at + 1] ?? ""]]));
}

export function endToEnd(raw: string[]): Header[] {
  return without(pairs(raw), HOP_BY_HOP);
}

export function without(headers: Header[], names: RegExp): Header[] {
  return headers.filter(([name]) => !names.test(name));
}

/** A message's head, as it is sent. */
export function headBytes(firstLine: string, headers: Header[]): Buffer {
  const lines = [firstLine, ...headers.map(([name, value]) => `${name}: ${value}`)];
  return Buffer.from(`${lines.join("\r\n")}\r\n\r\n`, "latin1");
}
