// sqlite3 3.40 prints 20 digits of a real in JSON and in SQL. It finds them with 64-bit floats, whose rounding shows.

const POINT = 1400n;
const ONE = 1n << POINT;
const DIGITS = 20;

/** Numbers are held as multiples of 2 ** -POINT, in which every double is exact. */
function fixed(value: number): bigint {
  let [whole, shift] = [value, POINT];
  for (; !Number.isInteger(whole); shift--) whole *= 2;
  return BigInt(whole) << shift;
}

/** To 64 bits, and a half to the even one. */
function rounded(value: bigint): bigint {
  const spare = BigInt(value.toString(2).length - 64);
  if (spare <= 0n) return value;
  return ((value + (1n << (spare - 1n)) - 1n + ((value >> spare) & 1n)) >> spare) << spare;
}

const times = (value: bigint, factor: number): bigint => rounded((value * fixed(factor)) >> POINT);

/** The digits of a positive real, and the power of ten of the first. */
function digitsOf(size: number): [digits: string, exponent: number] {
  let [value, scale, exponent] = [fixed(size), ONE, 0];
  for (const [factor, step] of [
    [1e100, 100],
    [1e10, 10],
    [10, 1],
  ] as const)
    for (; value >= times(scale, factor); exponent += step) scale = times(scale, factor);
  value = rounded((value << POINT) / scale);
  for (; value < fixed(1e-8); exponent -= 8) value = times(value, 1e8);
  for (; value < ONE; exponent--) value = times(value, 10);
  value = rounded(value + fixed(5e-10 * 1e-10));
  let digits = "";
  for (; digits.length < DIGITS; value = times(value % ONE, 10)) digits += value >> POINT;
  return [digits, exponent];
}

export function withLongDigits(value: number): string {
  if (value < 0) return `-${withLongDigits(-value)}`;
  if (value === 0 || value === Infinity) return value ? "1e999" : "0.0";
  const [digits, exponent] = digitsOf(value);
  const pointed = (text: string, at: number): string =>
    `${text.slice(0, at)}.${text.slice(at).replace(/0+$/, "") || 0}`;
  if (exponent < -4 || exponent >= DIGITS)
    return `${pointed(digits, 1)}e${exponent < 0 ? "-" : "+"}${String(Math.abs(exponent)).padStart(2, "0")}`;
  return exponent < 0 ? pointed("0".repeat(-exponent) + digits, 1) : pointed(digits, exponent + 1);
}
