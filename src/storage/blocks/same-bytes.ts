type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** Stops reading both at the first difference. */
export async function sameBytes(left: Chunks, right: AsyncIterable<Uint8Array>): Promise<boolean> {
  const others = right[Symbol.asyncIterator]();
  let other: Uint8Array = new Uint8Array();
  const refill = async (): Promise<boolean> => {
    while (other.length === 0) {
      const next = await others.next();
      if (next.done) return false;
      other = next.value;
    }
    return true;
  };
  try {
    for await (let chunk of left) {
      while (chunk.length > 0) {
        if (!(await refill())) return false;
        const length = Math.min(chunk.length, other.length);
        if (Buffer.compare(chunk.subarray(0, length), other.subarray(0, length)) !== 0) return false;
        chunk = chunk.subarray(length);
        other = other.subarray(length);
      }
    }
    return !(await refill());
  } finally {
    await others.return?.();
  }
}
