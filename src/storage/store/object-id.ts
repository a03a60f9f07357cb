const ids = new WeakMap<object, string>();

/** The same text for the same object, and for no other in any process. */
export function objectId(object: object): string {
  const id = ids.get(object) ?? crypto.randomUUID();
  ids.set(object, id);
  return id;
}
